//! Turning messages into bytes and back.

use alloc::vec::Vec;
use postcard::ser_flavors::Size;
use serde::{Deserialize, Serialize};

/// The first byte of every message. Raise it when a message changes shape.
pub const VERSION: u8 = 1;

/// The longest encoded message. It bounds what a node sets aside to receive one.
pub const MAX_MESSAGE: usize = 512 << 10;

/// A name, argument or block of data. Linux's names are bytes, not text.
pub type Bytes = serde_bytes::ByteBuf;

/// Why bytes were not a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    /// The sender is of another release.
    #[error("the peer speaks protocol version {0}, and this program version {VERSION}")]
    Version(u8),
    /// The bytes end early, go on too long, or hold a value that the type does not have.
    #[error("a message is malformed")]
    Malformed,
}

/// Encodes `message`, version first.
pub fn encode<T: Serialize>(message: &T) -> Vec<u8> {
    const ENCODES: &str = "messages hold only sequences of known length";
    // Measured first, because growing a buffer takes up to three times its length from a small heap.
    let mut bytes = Vec::with_capacity(1 + postcard::serialize_with_flavor(message, Size::default()).expect(ENCODES));
    bytes.push(VERSION);
    postcard::to_extend(message, bytes).expect(ENCODES)
}

/// Decodes what [`encode`] made.
pub fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, DecodeError> {
    match bytes.split_first() {
        Some((&VERSION, body)) => match postcard::take_from_bytes(body) {
            Ok((message, [])) => Ok(message),
            _ => Err(DecodeError::Malformed),
        },
        Some((&other, _)) => Err(DecodeError::Version(other)),
        None => Err(DecodeError::Malformed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_message_of_this_version_decodes() {
        let bytes = encode(&(7u32, Bytes::from(*b"name")));
        assert_eq!(decode(&bytes), Ok((7u32, Bytes::from(*b"name"))));
        assert_eq!(decode::<(u32, Bytes)>(&bytes[..bytes.len() - 1]), Err(DecodeError::Malformed));
        assert_eq!(decode::<u32>(&bytes), Err(DecodeError::Malformed));
        assert_eq!(decode::<u32>(&[VERSION + 1, 7]), Err(DecodeError::Version(VERSION + 1)));
    }
}
