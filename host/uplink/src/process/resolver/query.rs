//! A member's query (RFC 1035, section 4.1). Only its header and its one question are read, so a
//! type that the DNS library has not heard of can be asked about like any other.

use simple_dns::{Packet, PacketFlag, RCODE, ResourceRecord};

use super::{Asker, LONGEST_QUERY};
use crate::process::wire::{field, set_word, word};

pub const HEADER: usize = 12;

const IS_RESPONSE: u16 = 0x8000;
const OPERATION: u16 = 0x7800;
const RECURSION_DESIRED: u16 = 0x0100;
const INTERNET: u16 = 1;
const ZONE_TRANSFERS: [u16; 2] = [251, 252];

pub struct Query {
    pub asker: Asker,
    pub id: u16,
    /// In lower case. `None` if it has bytes that no host's name has, such as a dot within a label.
    pub name: Option<String>,
    pub kind: u16,
    /// As it was written.
    question: Vec<u8>,
}

impl Query {
    /// The error is the answer to give.
    pub fn parse(asker: Asker, message: &[u8]) -> Result<Self, Vec<u8>> {
        if message.len() < HEADER || word(message, 2) & IS_RESPONSE != 0 {
            return Err(Vec::new());
        }
        let id = word(message, 0);
        let mut query = Query { asker, id, name: None, kind: 0, question: Vec::new() };
        let is_plain = word(message, 4) == 1 && message.len() <= LONGEST_QUERY;
        let Some(class) = query.read_question(&message[HEADER..]).filter(|_| is_plain) else {
            return Err(query.reply(RCODE::FormatError, Vec::new()));
        };
        let is_lookup = word(message, 2) & OPERATION == 0 && !ZONE_TRANSFERS.contains(&query.kind);
        match is_lookup && class == INTERNET {
            true => Ok(query),
            false => Err(query.reply(RCODE::NotImplemented, Vec::new())),
        }
    }

    /// Returns its class.
    fn read_question(&mut self, bytes: &[u8]) -> Option<u16> {
        let (mut labels, mut at) = (Vec::new(), 0);
        while let length @ 1.. = usize::from(*bytes.get(at)?) {
            labels.push(bytes.get(at + 1..at + 1 + length).filter(|_| length < 64)?);
            at += 1 + length;
        }
        let end: [u8; 4] = field(bytes, at + 1).filter(|_| at < 255)?;
        let is_usual = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        if labels.iter().all(|label| label.iter().all(is_usual)) {
            self.name = String::from_utf8(labels.join(&b'.').to_ascii_lowercase()).ok();
        }
        (self.kind, self.question) = (word(&end, 0), bytes[..at + 5].to_vec());
        Some(word(&end, 2))
    }

    /// Over UDP, records that do not fit are left out, and the answer says so.
    pub fn reply(&self, code: RCODE, records: Vec<ResourceRecord>) -> Vec<u8> {
        let longest = if let Asker::Stream(_) = self.asker { 0xffff } else { 512 };
        let mut reply = Packet::new_reply(self.id);
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        *reply.rcode_mut() = code;
        let mut body = self.question.clone();
        let mut count = 0;
        for record in records {
            let Some(record) = self.encode(record) else { continue };
            if HEADER + body.len() + record.len() > longest {
                reply.set_flags(PacketFlag::TRUNCATION);
                break;
            }
            body.extend(record);
            count += 1;
        }
        let Ok(mut header) = reply.build_bytes_vec() else { return Vec::new() };
        set_word(&mut header, 4, u16::from(!self.question.is_empty()));
        set_word(&mut header, 6, count);
        [header, body].concat()
    }

    /// With the question's name as a pointer to it, and no other pointers.
    fn encode(&self, record: ResourceRecord) -> Option<Vec<u8>> {
        let mut packet = Packet::new_reply(0);
        packet.answers.push(record);
        let mut bytes = packet.build_bytes_vec().ok()?.split_off(HEADER);
        let name = &self.question[..self.question.len().checked_sub(4)?];
        if bytes.get(..name.len()).is_some_and(|own| own.eq_ignore_ascii_case(name)) {
            bytes.splice(..name.len(), [0xc0, HEADER as u8]);
        }
        Some(bytes)
    }

    pub fn question_length(&self) -> usize {
        self.question.len()
    }
}

/// A query that holds nothing else. Its identifier is left at zero.
pub fn compose<'a>(labels: impl Iterator<Item = &'a [u8]>, kind: u16) -> Vec<u8> {
    let mut message = vec![0; HEADER];
    set_word(&mut message, 2, RECURSION_DESIRED);
    set_word(&mut message, 4, 1);
    for label in labels {
        message.push(label.len() as u8);
        message.extend(label.to_ascii_lowercase());
    }
    message.push(0);
    message.extend([kind, INTERNET].map(u16::to_be_bytes).as_flattened());
    message
}
