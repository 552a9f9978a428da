//! The launcher that the user names for comparison.

use crate::results::{Layout, printable};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{env, fs, iter};

const RANKS: &str = "{ranks}";
const NODES: &str = "{nodes}";
const RANKS_A_NODE: &str = "{ppn}";

/// The names of MPIs' launchers, and what follows `mpicc` in their compilers' names unless that follows theirs too.
const KNOWN: [(&str, &str); 5] =
    [("mpiexec.hydra", ".mpich"), ("orterun", ".openmpi"), ("prterun", ".openmpi"), ("mpiexec", ""), ("mpirun", "")];

/// How many characters of its name go into tables and plots.
const SHOWN_NAME: usize = 20;

/// How many symbolic links are followed, such as those of Debian's alternatives.
const MOST_LINKS: usize = 8;

/// A command that starts ranks. Its words are split as a shell would, and no shell sees them.
#[derive(Debug, Clone)]
pub struct Launcher {
    words: Vec<String>,
}

impl FromStr for Launcher {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match shlex::split(text) {
            None => Err("a quotation is not closed"),
            Some(words) if words.is_empty() => Err("it must be a command, such as mpirun"),
            Some(words) => Ok(Self { words }),
        }
    }
}

impl Launcher {
    pub(crate) fn words(&self) -> &[String] {
        &self.words
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        find(&self.words[0]).map(drop).ok_or_else(|| format!("the launcher {:?} was not found", self.words[0]))
    }

    /// The word that is an MPI's launcher, which a wrapper such as `env` may precede.
    fn of_mpi(&self) -> Option<&String> {
        self.words.iter().find(|word| compiler_suffix(Path::new(word)).is_some())
    }

    pub(crate) fn name(&self) -> String {
        let word = self.of_mpi().unwrap_or(&self.words[0]);
        printable(word.rsplit('/').next().unwrap_or(word)).chars().take(SHOWN_NAME).collect()
    }

    /// Whether it can be told to put fewer ranks on a node than fit.
    pub(crate) fn can_place(&self) -> bool {
        self.words.iter().any(|word| word.contains(RANKS_A_NODE) || word.contains(NODES))
    }

    /// The words that go before a program.
    pub(crate) fn start(&self, layout: Layout) -> Vec<String> {
        let [ranks, nodes, each] = [layout.ranks, layout.nodes(), layout.ranks_a_node].map(|count| count.to_string());
        let fill = |word: &String| word.replace(RANKS, &ranks).replace(NODES, &nodes).replace(RANKS_A_NODE, &each);
        let mut words: Vec<_> = self.words.iter().map(fill).collect();
        if !self.words.iter().any(|word| word.contains(RANKS)) {
            words.extend(["-n".into(), ranks]);
        }
        words
    }

    /// The compiler that was installed with it.
    pub(crate) fn compiler(&self) -> Option<PathBuf> {
        let follow = |path: &PathBuf| Some(path.parent()?.join(fs::read_link(path).ok()?));
        let names: Vec<_> = iter::successors(find(self.of_mpi()?), follow).take(MOST_LINKS).collect();
        let beside = |path: &PathBuf, suffix: &str| path.with_file_name(format!("mpicc{suffix}"));
        // The name that the links end at says most about which MPI it is.
        let exact = names.iter().rev().filter_map(|path| Some(beside(path, compiler_suffix(path)?)));
        exact.chain(names.iter().rev().map(|path| beside(path, ""))).find(|path| path.is_file())
    }
}

fn compiler_suffix(launcher: &Path) -> Option<&str> {
    let name = launcher.file_name()?.to_str()?;
    KNOWN
        .iter()
        .find_map(|&(known, suffix)| name.strip_prefix(known).map(|rest| if suffix.is_empty() { rest } else { suffix }))
}

/// The file that running `word` would execute.
pub fn find(word: impl AsRef<Path>) -> Option<PathBuf> {
    let word = word.as_ref();
    if word.as_os_str().as_encoded_bytes().contains(&b'/') {
        return word.is_file().then(|| word.into());
    }
    env::split_paths(&env::var_os("PATH")?).map(|directory| directory.join(word)).find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    fn start(text: &str) -> Vec<String> {
        text.parse::<Launcher>().unwrap().start(Layout { ranks: 8, ranks_a_node: 2 })
    }

    #[test]
    fn words_stay_words() {
        assert_eq!(start("mpirun -x 'A=b c' $HOME;ls *"), ["mpirun", "-x", "A=b c", "$HOME;ls", "*", "-n", "8"]);
        assert_eq!(start("srun --ntasks={ranks} -N{nodes} ppr:{ppn}"), ["srun", "--ntasks=8", "-N4", "ppr:2"]);
        assert!(["", "  ", "mpirun 'x"].iter().all(|text| text.parse::<Launcher>().is_err()));
    }

    #[test]
    fn the_compiler_is_that_of_the_launchers_mpi() {
        let bin = tempfile::tempdir().unwrap();
        let path = |name: &str| bin.path().join(name);
        for name in ["orterun", "mpiexec.hydra", "mpirun.other", "mpicc", "mpicc.openmpi", "mpicc.mpich", "srun"] {
            fs::write(path(name), "").unwrap();
        }
        symlink("mpiexec.hydra", path("mpiexec.mpich")).unwrap();
        symlink("mpiexec.mpich", path("mpiexec")).unwrap();
        symlink("orterun", path("mpirun")).unwrap();
        let compiler = |name| Launcher { words: vec!["env".into(), path(name).display().to_string()] }.compiler();
        assert_eq!(compiler("mpiexec"), Some(path("mpicc.mpich")));
        assert_eq!(compiler("mpirun"), Some(path("mpicc.openmpi")));
        assert_eq!(compiler("mpirun.other"), Some(path("mpicc")));
        assert_eq!(compiler("srun"), None);
    }
}
