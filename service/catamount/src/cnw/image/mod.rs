//! What real nodes boot: one image for a disk or a CD, or a directory for a network boot.
//!
//! Both hold the machine's key. So they are made where only the user can look, and appear whole or not at all.

mod grub;

pub use grub::Tools;

use crate::image::QK;
use crate::yod::error::plain;
use qk_abi::boot::{CommandLine, Module, Serial, Settings};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// The directory that holds the kernel and its module, at the top of an image or of a TFTP server's files.
const DIRECTORY: &str = "catamount";
const KERNEL: &str = "qk.elf";
const MODULE: &str = "module";
const SCRIPT: &str = "grub.cfg";

/// What to write.
pub struct Request {
    /// Where, and in which form.
    pub target: Target,
    /// The kernel's command line.
    pub command_line: CommandLine,
}

/// A form of what nodes boot, and its place.
pub enum Target {
    /// A file to copy to a disk or a CD.
    File(PathBuf),
    /// The directory that a TFTP server serves. It gets a subdirectory, and the rest of it is left alone.
    Netboot(PathBuf),
}

/// Writes what `request` asks for, or says why not.
pub fn write(request: &Request, settings: Settings) -> Result<(), String> {
    let (path, written) = match &request.target {
        Target::File(path) => {
            let tools = Tools::for_image()?;
            (path, write_file(path, &tools, &request.command_line, settings))
        }
        Target::Netboot(path) => {
            let tools = Tools::for_netboot()?;
            (path, write_directory(path, &tools, &request.command_line, settings))
        }
    };
    written.map_err(|error| format!("cannot write {path:?}: {}", plain(error)))
}

fn write_file(path: &Path, tools: &Tools, line: &CommandLine, settings: Settings) -> io::Result<()> {
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    if path.exists() && !path.is_file() {
        return Err(io::Error::other("it is not a regular file; write the image to one, and copy that to a device"));
    }
    let mut file = tempfile::Builder::new().prefix(".cnw-").tempfile_in(path.parent().unwrap_or(&path))?;
    let work = private_directory_in(&std::env::temp_dir())?;
    let (ours, grubs) = (work.path().join("root").join(DIRECTORY), work.path().join("root/boot/grub"));
    [&ours, &grubs].into_iter().try_for_each(fs::create_dir_all)?;
    write_kernel(&ours, settings)?;
    fs::write(grubs.join(SCRIPT), script(line))?;
    tools.make_image(work.path(), "root", "image")?;
    io::copy(&mut File::open(work.path().join("image"))?, file.as_file_mut())?;
    file.as_file().sync_all()?;
    Ok(file.persist(&path).map(drop)?)
}

fn write_directory(root: &Path, tools: &Tools, line: &CommandLine, settings: Settings) -> io::Result<()> {
    let path = root.join(DIRECTORY);
    let is_ours = |entry: io::Result<fs::DirEntry>| {
        let mut ours = [KERNEL, MODULE, SCRIPT].into_iter().chain(grub::PLATFORMS.map(|platform| platform.loader));
        entry.is_ok_and(|entry| ours.any(|name| entry.file_name() == name))
    };
    let replaces = path.symlink_metadata().is_ok();
    if replaces && (path.is_symlink() || !fs::read_dir(&path)?.all(is_ours)) {
        return Err(io::Error::other(format!("its {DIRECTORY:?} is not as cnw image left it; move that away")));
    }
    fs::create_dir_all(root)?;
    let work = private_directory_in(root)?;
    write_kernel(work.path(), settings)?;
    fs::write(work.path().join(SCRIPT), script(line))?;
    tools.make_loaders(work.path(), &format!("/{DIRECTORY}"))?;
    // The old one goes with `work`. Not every file system can exchange the two.
    if replaces && renameat_with(CWD, work.path(), CWD, &path, RenameFlags::EXCHANGE).is_ok() {
        return Ok(());
    } else if replaces {
        fs::remove_dir_all(&path)?;
    }
    fs::rename(work.path(), &path)
}

fn private_directory_in(parent: &Path) -> io::Result<TempDir> {
    tempfile::Builder::new().prefix(".cnw-").permissions(Permissions::from_mode(0o700)).tempdir_in(parent)
}

fn write_kernel(directory: &Path, settings: Settings) -> io::Result<()> {
    fs::write(directory.join(KERNEL), QK.kernel)?;
    fs::write(directory.join(MODULE), wire::encode(&Module { settings, pct: QK.pct }))?;
    fs::set_permissions(directory.join(MODULE), Permissions::from_mode(0o600))
}

/// GRUB's script. UEFI shows GRUB on a serial port by itself, and has no text mode. A key may start like a compressed
/// file.
fn script(line: &CommandLine) -> String {
    let Serial { unit, baud } = line.console;
    format!(
        r#"set timeout_style=hidden
set timeout=0
if [ "$grub_platform" = efi ]; then
    insmod efi_gop
elif serial --unit={unit} --speed={baud}; then
    terminal_input --append serial
    terminal_output --append serial
fi
menuentry Catamount {{
    multiboot2 /{DIRECTORY}/{KERNEL} {line}
    module2 --nounzip /{DIRECTORY}/{MODULE}
    if [ "$grub_platform" = pc ]; then set gfxpayload=text; fi
}}
"#
    )
}
