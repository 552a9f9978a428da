//! The host's GRUB, and the programs that it needs to make an image.

use machine::host;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// A kind of firmware.
pub struct Platform {
    /// GRUB's name for it.
    name: &'static str,
    /// Debian's package of GRUB's modules for it.
    package: &'static str,
    /// The file that it loads over the network, GRUB's name for that format, and the modules that only it needs.
    pub loader: &'static str,
    format: &'static str,
    modules: &'static [&'static str],
}

/// BIOS and UEFI.
pub const PLATFORMS: [Platform; 2] = [
    Platform { name: "i386-pc", package: "grub-pc-bin", loader: "bios.pxe", format: "i386-pc-pxe", modules: &["pxe"] },
    Platform {
        name: "x86_64-efi",
        package: "grub-efi-amd64-bin",
        loader: "uefi.efi",
        format: "x86_64-efi",
        modules: &["efinet", "efi_gop"],
    },
];

/// All that the script uses. They are built into a network loader, which saves a transfer for each.
const MODULES: [&str; 6] = ["tftp", "normal", "test", "serial", "terminal", "multiboot2"];

/// Where distributions keep the platforms' modules, from the directory of GRUB's programs.
const LIBRARIES: [&str; 3] = ["../lib/grub", "../lib/grub2", "../share/grub2"];

/// What `grub-mkrescue` runs, each with Debian's package.
const HELPERS: [(&str, &str); 3] = [("xorriso", "xorriso"), ("mformat", "mtools"), ("mcopy", "mtools")];

/// One of GRUB's programs, which has all that it needs.
pub struct Tools {
    program: PathBuf,
}

fn find(name: &str) -> Option<PathBuf> {
    let path = host::on_path(Path::new(name)).into_iter().find(|path| host::is_executable(path))?;
    std::path::absolute(path).ok()
}

impl Tools {
    /// What [`make_image`](Self::make_image) needs, or which packages are missing.
    pub fn for_image() -> Result<Self, String> {
        Self::find("mkrescue", &HELPERS)
    }

    /// The same for [`make_loaders`](Self::make_loaders).
    pub fn for_netboot() -> Result<Self, String> {
        Self::find("mkimage", &[])
    }

    /// Without a platform's modules GRUB would leave that platform out, and say nothing.
    fn find(tool: &str, helpers: &[(&str, &'static str)]) -> Result<Self, String> {
        let program = ["grub", "grub2"].into_iter().find_map(|prefix| find(&format!("{prefix}-{tool}")));
        let real = program.as_ref().and_then(|program| program.canonicalize().ok());
        let has = |platform: &Platform| {
            let mut libraries = real.iter().flat_map(|real| LIBRARIES.map(|library| real.with_file_name(library)));
            libraries.any(|library| library.join(platform.name).join("multiboot2.mod").is_file())
        };
        let mut missing = Vec::from_iter(program.is_none().then_some("grub-common"));
        missing.extend(PLATFORMS.iter().filter(|platform| !has(platform)).map(|platform| platform.package));
        missing.extend(helpers.iter().filter(|(name, _)| find(name).is_none()).map(|&(_, package)| package));
        missing.dedup();
        program.filter(|_| missing.is_empty()).map(|program| Self { program }).ok_or_else(|| {
            format!("an image for real nodes needs GRUB and its tools; install them (Debian: {})", missing.join(" "))
        })
    }

    /// Its path.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Makes the file `image` of the files in `root`. Both are in `work`, whose path xorriso might misread.
    pub(super) fn make_image(&self, work: &Path, root: &str, image: &str) -> io::Result<()> {
        self.run(work, &["--fonts=", "--locales=", "--themes=", "-o", image, root, "-volid", "CATAMOUNT"])
    }

    /// Puts each platform's network loader in `directory`. It will look for its script in the server's `prefix`.
    pub(super) fn make_loaders(&self, directory: &Path, prefix: &str) -> io::Result<()> {
        PLATFORMS.iter().try_for_each(|Platform { loader, format, modules, .. }| {
            self.run(directory, &[&["-O", format, "-p", prefix, "-o", loader], *modules, &MODULES].concat())
        })
    }

    fn run(&self, directory: &Path, words: &[&str]) -> io::Result<()> {
        let mut command = Command::new(&self.program);
        // When it fails it leaves its temporary files, so they go where they will be removed.
        let output = command.args(words).current_dir(directory).env("TMPDIR", ".").stdin(Stdio::null()).output()?;
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let lines = Vec::from_iter(said.lines().map(str::trim).filter(|line| !line.is_empty()));
        let last = lines[lines.len().saturating_sub(3)..].join("; ");
        Err(io::Error::other(format!("{} failed ({}): {last}", self.program.display(), output.status)))
    }
}
