//! An escape character, such as `\` in MySQL's and PostgreSQL's dumps.
//!
//! The parser handles escapes only inside quotes. So each escaped special character is first swapped for a byte that UTF-8 never
//! has, which keeps every row's offset, and is swapped back once its field has been parsed.

use std::borrow::Cow;
use std::io::{self, Read};

const FIRST_STAND_IN: u8 = 0xf8;

#[derive(Clone, Copy)]
pub(super) struct Escape {
    /// The escape character, and then the other characters that are special to the parser.
    marks: [u8; 5],
}

impl Escape {
    pub(super) fn new(escape: u8, separator: u8) -> Self {
        Self { marks: [escape, separator, b'"', b'\r', b'\n'] }
    }

    pub(super) fn hidden_in<R>(self, text: R) -> EscapeReader<R> {
        EscapeReader { text, escape: self, is_escaped: false }
    }

    /// Unescapes a parsed field. Before a character that has no escape sequence, the escape is plain text.
    pub(super) fn field(self, field: &[u8]) -> Cow<'_, [u8]> {
        let escape = self.marks[0];
        if !field.contains(&escape) {
            return field.into();
        } else if field == [escape, b'N'] {
            return Cow::Borrowed(&[]);
        }
        let (mut text, mut bytes) = (Vec::new(), field.iter().copied().peekable());
        while let Some(byte) = bytes.next() {
            let meant = bytes.peek().filter(|_| byte == escape).and_then(|next| match next {
                b'n' => Some(b'\n'),
                b'r' => Some(b'\r'),
                b't' => Some(b'\t'),
                b'0' => Some(0),
                b'\'' => Some(b'\''),
                other => self.marks.get(usize::from(other.checked_sub(FIRST_STAND_IN)?)).copied(),
            });
            text.push(meant.and_then(|meant| bytes.next().and(Some(meant))).unwrap_or(byte));
        }
        text.into()
    }
}

pub(super) struct EscapeReader<R> {
    text: R,
    escape: Escape,
    is_escaped: bool,
}

impl<R: Read> Read for EscapeReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.text.read(buffer)?;
        for byte in &mut buffer[..len] {
            if self.is_escaped
                && let Some(at) = self.escape.marks.iter().position(|mark| mark == byte)
            {
                *byte = FIRST_STAND_IN + at as u8;
            }
            self.is_escaped = *byte == self.escape.marks[0];
        }
        Ok(len)
    }
}
