//! Getting a job's key to its tasks past anyone who reads `srun`'s streams, which Slurm does not encrypt.
//!
//! The launcher and each task agree on a secret by X25519 (RFC 7748), and HKDF-SHA-256 (RFC 5869) makes a one-time pad of
//! it. Nothing proves who is at the other end, so it does not stop someone who can alter those streams.

use crate::host;
use ed25519_compact::x25519::{PublicKey, SecretKey};
use hmac_sha256::HKDF;
use std::{array, io};

/// What a [`Party`] shows of itself.
pub type Public = [u8; PublicKey::BYTES];

/// The launcher, or one task.
pub struct Party(SecretKey);

impl Party {
    /// One with a new secret.
    pub fn new() -> io::Result<Self> {
        host::random().map(SecretKey::new).map(Self)
    }

    /// What the other end needs.
    pub fn public(&self) -> Public {
        *self.0.recover_public_key().expect("a clamped scalar never takes the base point to zero")
    }

    /// Hides `key` from all but `other`, or reveals what that has hidden. Two parties must pass only one key.
    pub fn mask(&self, key: [u8; 16], other: Public) -> io::Result<[u8; 16]> {
        let shared = PublicKey::new(other).dh(&self.0).map_err(|_| io::ErrorKind::InvalidData)?;
        let mut pad = [0; 16];
        HKDF::expand(&mut pad, HKDF::extract([], *shared), "catamount job key");
        Ok(array::from_fn(|index| key[index] ^ pad[index]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_task_that_a_key_is_hidden_for_can_reveal_it() {
        let (key, [launcher, task, other]) = ([7; 16], [(); 3].map(|()| Party::new().unwrap()));
        let hidden = launcher.mask(key, task.public()).unwrap();
        assert_ne!(hidden, key);
        assert_eq!(task.mask(hidden, launcher.public()).unwrap(), key);
        assert_ne!(other.mask(hidden, launcher.public()).unwrap(), key);
        assert!(launcher.mask(key, [0; 32]).is_err(), "everyone would know that secret");
    }
}
