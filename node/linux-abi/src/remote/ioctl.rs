//! Forwarding `ioctl(2)`.

use super::{answer, opening::Opening};
use crate::user::{UserPtr, UserSlice};
use crate::{Task, errno::Errno};
use alloc::vec::Vec;
use linux_raw_sys::ioctl::FIONREAD;
use wire::io::ioctl::{IFREQ, MAX_INTERFACES, Shape, shape};
use wire::io::{FileOp, data};

/// Asks about a network card, through a pointer inside its `struct ifreq`.
const SIOCETHTOOL: u32 = 0x8946;

/// Has the host do `request`.
pub fn forward(task: &Task, opening: &Opening, request: u32, argument: u64) -> Result<usize, Errno> {
    // Programs expect that an interface may not support ethtool: loopback hardly does.
    let unknown = if request == SIOCETHTOOL { Errno::OPNOTSUPP } else { Errno::NOTTY };
    match shape(request).ok_or(unknown)? {
        Shape::Number => drop(call(task, opening, request, &argument.to_le_bytes(), 0)?),
        Shape::Structure { input, output } => {
            let written = call(task, opening, request, &UserSlice::new(argument, input).read_to_vec(task)?, output)?;
            UserSlice::new(argument, output).write(task, &written)?;
        }
        Shape::Interfaces => {
            // A `struct ifconf` is a length and an address. With no address, it asks how much room is needed.
            let (len_field, array_field) = (UserPtr::<i32>::new(argument), UserPtr::<u64>::new(argument).at(1));
            let (room, array) = (len_field.read(task)?.max(0) as usize, array_field.read(task)?);
            let mut interfaces = call(task, opening, request, &[], MAX_INTERFACES * IFREQ)?;
            if array != 0 {
                interfaces.truncate(room - room % IFREQ);
                UserSlice::new(array, room).write(task, &interfaces)?;
            }
            len_field.write(task, &(interfaces.len() as i32))?;
        }
    }
    Ok(0)
}

/// What `FIONREAD` says on the host.
pub fn unread(task: &Task, opening: &Opening) -> Result<u64, Errno> {
    let count = call(task, opening, FIONREAD, &[], size_of::<u32>())?;
    Ok(u32::from_le_bytes(count.try_into().map_err(|_| Errno::IO)?).into())
}

/// Stores `count` as the `int` at `argument`.
pub fn put_count(task: &Task, argument: u64, count: u64) -> Result<usize, Errno> {
    UserPtr::new(argument).write(task, &i32::try_from(count).unwrap_or(i32::MAX)).map(|()| 0)
}

fn call(task: &Task, opening: &Opening, request: u32, input: &[u8], most: usize) -> Result<Vec<u8>, Errno> {
    opening.call(task, FileOp::Ioctl { request, input: data(input) }, move |answer| {
        answer::data(answer, most).map(Vec::from)
    })
}
