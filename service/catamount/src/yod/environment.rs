//! The ranks' environment.

use super::options::Options;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use wire::Bytes;
use wire::job::{Value, Variable};

/// Variables, each name once.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Environment(BTreeMap<Bytes, Value>);

impl Environment {
    /// What the user chose: yod's own environment, and then `-setenv`.
    pub fn of_user(options: &Options) -> Self {
        let mut environment = Self(BTreeMap::new());
        let inherited = std::env::vars_os().filter(|(name, _)| !pmi::belongs_to_another_launcher(name.as_bytes()));
        environment.set(inherited.map(|(name, value)| Variable::text(name.into_vec(), value.into_vec())));
        environment.set(options.setenv.iter().cloned());
        environment.suggest(options.depth.map(|depth| Variable::text("OMP_NUM_THREADS", depth.to_string())));
        environment
    }

    /// Sets `variables`, whatever they were.
    pub fn set(&mut self, variables: impl IntoIterator<Item = Variable>) {
        self.0.extend(variables.into_iter().map(|variable| (variable.name, variable.value)));
    }

    /// Unsets the variable `name`.
    pub fn remove(&mut self, name: &str) {
        self.0.remove(&Bytes::from(name));
    }

    /// Sets those of `variables` that are not set.
    pub fn suggest(&mut self, variables: impl IntoIterator<Item = Variable>) {
        variables.into_iter().for_each(|variable| _ = self.0.entry(variable.name).or_insert(variable.value));
    }

    /// Adds `path` to the end of the list in the variable `name`, so that the user's own entries come first.
    pub fn append(&mut self, name: &str, path: &Path) {
        let mut list = match self.0.get(&Bytes::from(name)) {
            Some(Value::Text(theirs)) if !theirs.is_empty() => [theirs, &b":"[..]].concat(),
            _ => Vec::new(),
        };
        list.extend(path.as_os_str().as_bytes());
        self.set([Variable::text(name, list)]);
    }

    /// The variables that are the same for every rank.
    pub fn texts(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0.iter().filter_map(|(name, value)| match value {
            Value::Text(text) => Some((OsStr::from_bytes(name), OsStr::from_bytes(text))),
            _ => None,
        })
    }

    /// The variables, by name.
    pub fn into_variables(self) -> Vec<Variable> {
        self.0.into_iter().map(|(name, value)| Variable { name, value }).collect()
    }
}
