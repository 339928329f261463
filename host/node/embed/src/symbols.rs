//! Names for the addresses in a backtrace.

use std::sync::LazyLock;

/// One line for each function: `PROGRAM START SIZE NAME`, sorted by program and start.
static TABLE: &str = include_str!(concat!(env!("OUT_DIR"), "/symbols"));

static FUNCTIONS: LazyLock<Vec<Function>> = LazyLock::new(|| parse(TABLE));

/// A place in a function.
#[derive(Debug, PartialEq, Eq)]
pub struct Symbol {
    pub name: &'static str,
    pub offset: u64,
}

struct Function {
    program: &'static str,
    start: u64,
    size: u64,
    name: &'static str,
}

/// Finds the function of `program` that a backtrace's `address` lies in.
pub fn symbol_at(program: &str, address: u64) -> Option<Symbol> {
    find(&FUNCTIONS, program, address)
}

fn parse(table: &'static str) -> Vec<Function> {
    let function = |line: &'static str| {
        let mut fields = line.splitn(4, ' ');
        Some(Function {
            program: fields.next()?,
            start: u64::from_str_radix(fields.next()?, 16).ok()?,
            size: u64::from_str_radix(fields.next()?, 16).ok()?,
            name: fields.next()?,
        })
    };
    table.lines().filter_map(function).collect()
}

/// A call that never returns can be a function's last instruction, so a return address just past
/// the end still belongs to that function, even if the next one starts there.
fn find(functions: &[Function], program: &str, address: u64) -> Option<Symbol> {
    let below = functions.partition_point(|f| (f.program, f.start) < (program, address));
    functions[below.saturating_sub(1)..].iter().take(2).find_map(|function| {
        let offset = address.checked_sub(function.start)?;
        (function.program == program && offset <= function.size)
            .then_some(Symbol { name: function.name, offset })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lookup(program: &str, address: u64) -> Option<(&'static str, u64)> {
        let table = "kernel 100 10 first\nkernel 110 10 <A as B>::f\nsupervisor 200 10 main\n";
        find(&parse(table), program, address).map(|symbol| (symbol.name, symbol.offset))
    }

    #[test]
    fn an_address_is_named_only_within_its_own_program() {
        assert_eq!(lookup("kernel", 0x114), Some(("<A as B>::f", 4)));
        assert_eq!(lookup("supervisor", 0x200), Some(("main", 0)));
        assert_eq!(lookup("supervisor", 0x114), None);
        assert_eq!(lookup("kernel", 0x204), None);
    }

    #[test]
    fn a_return_address_just_past_a_function_belongs_to_it() {
        assert_eq!(lookup("kernel", 0x110), Some(("first", 0x10)));
    }
}
