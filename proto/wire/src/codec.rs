//! Turning messages into bytes and back.

use alloc::vec::Vec;
use postcard::ser_flavors::{Flavor, Size};
use serde::{Deserialize, Serialize};

/// The first byte of every message. Raise it when a message changes shape.
pub const VERSION: u8 = 2;

/// The longest encoded message. It bounds what a node sets aside to receive one.
pub const MAX_MESSAGE: usize = 512 << 10;

/// The most bytes that a length takes, at seven bits each.
const MAX_LENGTH: usize = usize::BITS.div_ceil(7) as usize;

const ENCODES: &str = "messages hold only sequences of known length";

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
    encode_with_room(message, 0)
}

/// As [`encode`], for a message whose last field is empty bytes. In their place go `len` bytes that `fill` writes,
/// which spares them a copy.
pub fn encode_with_data<T: Serialize, E>(
    message: &T,
    len: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<(), E>,
) -> Result<Vec<u8>, E> {
    let mut bytes = encode_with_room(message, MAX_LENGTH + len);
    assert_eq!(bytes.pop(), Some(0), "the message ends in a length of zero");
    let mut bytes = postcard::serialize_with_flavor(&len, Append(bytes)).expect(ENCODES);
    let start = bytes.len();
    bytes.resize(start + len, 0);
    fill(&mut bytes[start..]).map(|()| bytes)
}

fn encode_with_room<T: Serialize>(message: &T, room: usize) -> Vec<u8> {
    // Measured first, because growing a buffer takes up to three times its length from a small heap.
    let len: usize = postcard::serialize_with_flavor(message, Size::default()).expect(ENCODES);
    let mut bytes = Vec::with_capacity(1 + len + room);
    bytes.push(VERSION);
    postcard::serialize_with_flavor(message, Append(bytes)).expect(ENCODES)
}

/// Adds to a buffer. postcard's own way to do that copies a byte at a time.
struct Append(Vec<u8>);

impl Flavor for Append {
    type Output = Vec<u8>;

    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<Vec<u8>> {
        Ok(self.0)
    }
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
    fn data_that_is_filled_in_encodes_as_any_other() {
        for len in [0, 1, 127, 128, 70_000] {
            let data: Vec<u8> = (0..len).map(|index| index as u8).collect();
            let fill = |room: &mut [u8]| {
                room.copy_from_slice(&data);
                Ok::<_, ()>(())
            };
            assert_eq!(encode_with_data(&(7u32, Bytes::new()), len, fill), Ok(encode(&(7u32, Bytes::from(data)))));
        }
    }

    #[test]
    fn only_a_whole_message_of_this_version_decodes() {
        let bytes = encode(&(7u32, Bytes::from(*b"name")));
        assert_eq!(decode(&bytes), Ok((7u32, Bytes::from(*b"name"))));
        assert_eq!(decode::<(u32, Bytes)>(&bytes[..bytes.len() - 1]), Err(DecodeError::Malformed));
        assert_eq!(decode::<u32>(&bytes), Err(DecodeError::Malformed));
        assert_eq!(decode::<u32>(&[VERSION + 1, 7]), Err(DecodeError::Version(VERSION + 1)));
    }
}
