use linux_raw_sys::general::*;
use proptest::prelude::*;

use super::*;

fn with(change: impl FnOnce(&mut Settings)) -> Discipline {
    let mut terminal = Discipline::default();
    terminal.change(change);
    terminal
}

impl Discipline {
    fn change(&mut self, change: impl FnOnce(&mut Settings)) {
        let mut settings = self.settings;
        change(&mut settings);
        self.set(settings);
    }

    /// Returns the signals.
    fn keys(&mut self, keys: &str) -> Vec<u32> {
        assert_eq!(self.reserve_input(keys.len()), Ok(keys.len()));
        keys.bytes().filter_map(|key| self.receive(key)).collect()
    }

    /// What reads of this size get, until one would wait.
    fn reads(&mut self, size: usize) -> Vec<String> {
        let mut reads = Vec::new();
        while self.has_input(1) {
            let mut buffer = vec![0; size];
            let count = self.peek(&mut buffer);
            self.consume(count);
            reads.push(String::from_utf8_lossy(&buffer[..count]).into());
        }
        reads
    }

    fn screen(&mut self) -> String {
        let text = String::from_utf8_lossy(self.output.peek()).into();
        self.output.consume(self.output.unread());
        text
    }
}

#[test]
fn a_read_gets_one_whole_line() {
    let mut terminal = Discipline::default();
    terminal.keys("one\rtwo\nthr");
    assert_eq!(terminal.unread(), 8);
    assert_eq!(terminal.reads(99), ["one\n", "two\n"]);
    assert_eq!(terminal.screen(), "one\r\ntwo\r\nthr");
}

#[test]
fn end_of_file_ends_a_line_and_alone_gives_an_empty_read() {
    let mut terminal = Discipline::default();
    terminal.keys("ab\x04\x04c\n\x04");
    assert_eq!(terminal.unread(), 4);
    assert_eq!(terminal.reads(2), ["ab", "", "c\n", ""]);
}

#[test]
fn erasing_stops_at_the_start_of_the_line() {
    let mut terminal = Discipline::default();
    terminal.keys("a\nb\x7f\x7f\x15\x17one two  \x17\x7f!\n");
    assert_eq!(terminal.reads(99), ["a\n", "one!\n"]);
}

#[test]
fn erasing_rubs_out_as_many_columns_as_the_echo_took() {
    let mut terminal = with(|settings| settings.input |= IUTF8);
    terminal.write(b"$ ");
    terminal.keys("é\x01\t");
    assert_eq!(terminal.screen(), "$ é^A\t");
    for rubbing in ["\x08".repeat(3), "\x08 \x08".repeat(2), "\x08 \x08".into(), String::new()] {
        terminal.keys("\x7f");
        assert_eq!(terminal.screen(), rubbing);
    }
}

#[test]
fn each_style_of_echo_shows_erasing_its_own_way() {
    let styles = [
        (0, ""),
        (ECHONL, "\r\n"),
        (ECHO | ECHOCTL, "abc^?^Ud\r\n"),
        (ECHO | ECHOE | ECHOK, "abc\x08 \x08\x15\r\nd\r\n"),
        (ECHO | ECHOE | ECHOK | ECHOKE | ECHOPRT, "abc\\cba/d\r\n"),
    ];
    for (style, screen) in styles {
        let mut terminal = with(|settings| settings.local = ICANON | style);
        terminal.keys("abc\x7f\x15d\n");
        assert_eq!((terminal.screen(), terminal.reads(9)), (screen.into(), vec!["d\n".into()]));
    }
}

#[test]
fn a_quoted_key_means_nothing() {
    let mut terminal = Discipline::default();
    assert_eq!(terminal.keys("\x16\x03\x16\r\n"), []);
    assert_eq!(terminal.reads(99), ["\x03\r\n"]);
}

#[test]
fn a_signal_flushes_the_input_unless_told_not_to() {
    for (flag, left) in [(0, &["\n"][..]), (NOFLSH, &["a\n", "b\n"])] {
        let mut terminal = with(|settings| settings.local |= flag);
        assert_eq!(terminal.keys("a\nb\x03\x1c\x1a\n"), [SIGINT, SIGQUIT, SIGTSTP]);
        assert_eq!(terminal.reads(99), left);
        assert_eq!(terminal.screen(), "a\r\nb^C^\\^Z\r\n");
    }
}

#[test]
fn stopping_the_flow_holds_back_writers_and_echoes() {
    let mut terminal = Discipline::default();
    terminal.keys("a\x13b");
    assert_eq!((terminal.output.room(), terminal.screen()), (0, "a".into()));
    terminal.keys("\x11\n");
    assert_eq!((terminal.screen(), terminal.reads(9)), ("b\r\n".into(), vec!["ab\n".into()]));
}

#[test]
fn a_line_that_is_too_long_can_still_be_ended() {
    let mut terminal = Discipline::default();
    terminal.keys(&("x".repeat(5000) + "\n"));
    assert_eq!(terminal.reads(9000), ["x".repeat(MAX_LINE - 1) + "\n"]);
}

#[test]
fn what_was_typed_ahead_survives_a_change_of_mode() {
    let mut terminal = Discipline::default();
    terminal.keys("a\nb");
    terminal.change(|settings| settings.local &= !ICANON);
    terminal.keys("\x7f");
    terminal.change(|settings| settings.local |= ICANON);
    assert_eq!(terminal.reads(99), ["a\nb\x7f"]);
}

#[test]
fn output_is_processed_as_the_flags_say() {
    let cases = [
        (ONLCR, "\ra\tb\n"),
        (OPOST | ONLCR, "\ra\tb\r\n"),
        (OPOST | ONOCR | XTABS | OLCUC, "A       B\n"),
        (OPOST | OCRNL, "\na\tb\n"),
    ];
    for (flags, screen) in cases {
        let mut terminal = with(|settings| settings.output = flags);
        terminal.write(b"\ra\tb\n");
        assert_eq!(terminal.screen(), screen);
    }
}

proptest! {
    #[test]
    fn all_input_can_be_read_whatever_the_keys_and_settings(
        steps in prop::collection::vec((any::<[u32; 4]>(), "[\0-\x20a\x7fé]{0,60}"), 1..20),
    ) {
        let mut terminal = Discipline::default();
        for (flags, keys) in steps {
            terminal.change(|new| [new.input, new.output, new.control, new.local] = flags);
            terminal.keys(&keys);
            prop_assert!(terminal.in_lines <= terminal.input.len());
        }
        let unread = terminal.unread();
        prop_assert_eq!(terminal.reads(1).iter().filter(|read| !read.is_empty()).count(), unread);
    }
}
