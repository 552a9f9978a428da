//! Options that come from `xt.conf` or the environment. They become words that go before the command line's.

use super::{Options, text, words};
use clap::{CommandFactory, Parser};
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{env, error};

/// The variables that stand in for options.
const VARIABLES: &[(&str, &str)] = &[
    ("YOD_OS", "os"),
    ("YOD_PORTALS", "portals"),
    ("YOD_SLURM", "slurm"),
    ("YOD_SMARTMAP", "smartmap"),
    ("YOD_TIME_LIMIT", "tlimit"),
];

/// The options that describe one job, and so have no default.
const OF_ONE_JOB: [&str; 7] = ["sz", "list", "F", "dry-run", "report", "help", "version"];

/// Settings, each known to be right, from the weakest to the strongest.
#[derive(Debug, Default)]
pub struct Defaults {
    /// Each option's name, and its word for clap.
    settings: Vec<(String, OsString)>,
    from_environment: Vec<&'static str>,
}

impl Defaults {
    /// Reads the site's file, the user's, and the environment. `YOD_CONFIG` names files in place of those two.
    pub fn find() -> Result<Self, String> {
        let set = |name| env::var_os(name).filter(|value| !value.is_empty());
        let chosen = set("YOD_CONFIG").map(|paths| env::split_paths(&paths).collect::<Vec<_>>());
        let usual = || {
            let users = set("XDG_CONFIG_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".config")));
            [Some("/etc".into()), users].into_iter().flatten().map(|base| base.join("catamount/xt.conf")).collect()
        };
        let mut defaults = Self::default();
        for path in chosen.clone().unwrap_or_else(usual) {
            match text::read(&path) {
                Ok(bytes) => defaults.add_file(&path, &bytes)?,
                // Under another user's HOME, as after `su`, not even the directory can be searched.
                Err(error) if chosen.is_none() && (error.kind() == ErrorKind::NotFound || !path.exists()) => {}
                Err(error) => return Err(text::unreadable(&path, error)),
            }
        }
        for &(variable, option) in VARIABLES {
            if let Some(value) = set(variable) {
                defaults.set(option, &value, variable)?;
                defaults.from_environment.push(option);
            }
        }
        Ok(defaults)
    }

    /// The settings, as clap takes them.
    pub fn words(&self) -> impl Iterator<Item = OsString> {
        self.settings.iter().map(|(_, word)| word.clone())
    }

    /// Whether a variable gave a value for `option`.
    pub fn environment_sets(&self, option: &str) -> bool {
        self.from_environment.contains(&option)
    }

    fn add_file(&mut self, path: &Path, bytes: &[u8]) -> Result<(), String> {
        let add = |line: text::Line| self.add_line(&line.text).map_err(|cause| format!("{}: {cause}", line.origin));
        text::lines(path, bytes)?.into_iter().try_for_each(add)
    }

    fn add_line(&mut self, line: &[u8]) -> Result<(), String> {
        let equals =
            line.iter().position(|&byte| byte == b'=').ok_or("a line is 'option = value', as in 'os = linux'")?;
        let key = String::from_utf8_lossy(&line[..equals]);
        let key = key.trim().trim_start_matches('-');
        let value = &line[equals + 1..];
        let value = text::words(str::from_utf8(value).map_or(value, |text| text.trim().as_bytes()))?.join(" ".as_ref());
        let definition = Options::command();
        let option =
            words::option_named(&definition, key).or_else(|| words::option_named(&definition, &key.to_lowercase()));
        let Some((name, action)) = option.and_then(|option| Some((option.get_long()?, option.get_action()))) else {
            return Err(match words::nearest_name(key) {
                _ if ["SN", "VN"].iter().any(|mode| key.to_uppercase().starts_with(mode)) => {
                    format!("unknown option '{key}'; ranks a node are set as in 'ppn = 2'")
                }
                Some(similar) => format!("unknown option '{key}'; did you mean '{similar}'?"),
                None => format!("unknown option '{key}'; yod -help lists the options"),
            });
        };
        if OF_ONE_JOB.contains(&name) {
            return Err(format!("'{key}' describes one job, so it goes on yod's command line"));
        }
        if value.is_empty() {
            return Err(format!("'{key}' has no value"));
        }
        if action.takes_values() {
            return self.set(name, &value, key);
        }
        self.settings.retain(|(earlier, _)| earlier != name);
        match value.to_ascii_lowercase().to_str() {
            Some("yes" | "on" | "true" | "1") => self.settings.push((name.into(), format!("--{name}").into())),
            Some("no" | "off" | "false" | "0") => {}
            _ => return Err(format!("bad value '{}' for {key}: it must be yes or no", value.display())),
        }
        Ok(())
    }

    /// Gives `option`, which the user knows as `called`, a value.
    fn set(&mut self, option: &str, value: &OsStr, called: &str) -> Result<(), String> {
        let mut word = OsString::from(format!("--{option}="));
        word.push(value);
        if let Err(error) = Options::try_parse_from([&word]) {
            let cause = error::Error::source(&error).map_or_else(|| error.kind().to_string(), ToString::to_string);
            return Err(format!("bad value '{}' for {called}: {cause}", value.display()));
        }
        self.settings.push((option.into(), word));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::yod::options::{Asked, Request, System};
    use wire::job::Variable;

    fn read(files: &[&str], line: &str) -> Result<Options, String> {
        let mut defaults = Defaults::default();
        files.iter().try_for_each(|text| defaults.add_file(Path::new("xt.conf"), text.as_bytes()))?;
        let request = Options::read_with(line.split(' ').map(OsString::from), || Ok(defaults))?;
        let Request::Run(options) = request else { panic!("{line} runs nothing") };
        Ok(*options)
    }

    #[test]
    fn the_users_file_overrides_the_sites_and_options_override_both() {
        let site = "os = linux\nppn = 4\nlabel = yes\nsmall_pages = on\nmem = 1G\nsetenv = A='x y'";
        let user = "\u{feff}# mine\r\n\r\nN\t=\t2  # two\r\nLABEL=no\r\nheap\u{a0}=\u{a0}64 MiB";
        let options = read(&[site, user], "-mem 2G -setenv B=1 a").unwrap();
        assert_eq!((options.os, options.subsets[0].ranks_a_node), (Some(System::Linux), Some(2)));
        assert_eq!((options.label, options.small_pages), (false, true));
        assert_eq!((options.heap, options.memory), (Some(64 << 20), Some(2 << 30)));
        assert_eq!(options.setenv, [Variable::text("A", "x y"), Variable::text("B", "1")]);
        assert_eq!(options.asked, Asked { os: false, nodes: false, memory: true });
        assert_eq!(read(&[site], "-SN -label a").unwrap().subsets[0].ranks_a_node, Some(1));
    }

    #[test]
    fn a_mistake_names_file_line_and_cause() {
        for (text, message) in [
            ("\nos linux", "xt.conf:2: a line is 'option = value', as in 'os = linux'"),
            ("stakc = 1G", "xt.conf:1: unknown option 'stakc'; did you mean 'stack'?"),
            ("VN = yes", "xt.conf:1: unknown option 'VN'; ranks a node are set as in 'ppn = 2'"),
            ("os = dos", "xt.conf:1: bad value 'dos' for os: it must be qk or linux"),
            ("heap = 99999T", "xt.conf:1: bad value '99999T' for heap: a size is at most 64T"),
            ("os = # later", "xt.conf:1: 'os' has no value"),
            ("label = maybe", "xt.conf:1: bad value 'maybe' for label: it must be yes or no"),
            ("np = 4", "xt.conf:1: 'np' describes one job, so it goes on yod's command line"),
        ] {
            assert_eq!(read(&[text], "a").unwrap_err(), message);
        }
    }
}
