//! The line that shows on a terminal how a slow boot or load is going. It is gone before anything else is written.

use crate::units::{count, size};
use rustix::process::getpgrp;
use rustix::stdio::stderr;
use rustix::termios::tcgetpgrp;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

/// A load that takes less than this shows nothing.
const DELAY: Duration = Duration::from_secs(1);

const PERIOD: Duration = Duration::from_millis(250);

/// After this many periods in which nothing was fetched, the ranks are taken to be running.
const QUIET_PERIODS: u32 = 4;

/// The most of a program's name that is shown, so that the line never wraps.
const MAX_NAME: usize = 24;

/// How wide the line on the terminal is, or `None` when none may be shown.
static WIDTH: Mutex<Option<usize>> = Mutex::new(None);

/// How far a load has come.
#[derive(Debug, Clone, Copy, Default)]
pub struct Reading {
    /// Nodes that are ready.
    pub ready: u32,
    /// Bytes of programs and libraries that have been sent to them.
    pub fetched: u64,
}

/// Follows the load of `programs` onto `nodes` nodes until [`stop`], if standard error is a terminal.
pub fn start(programs: &str, nodes: u32, read: impl Fn() -> Reading + Send + 'static) {
    if !stderr().is_terminal() {
        return;
    }
    *WIDTH.lock().unwrap_or_else(PoisonError::into_inner) = Some(0);
    let name: String = programs.rsplit('/').next().unwrap_or_default().chars().take(MAX_NAME).collect();
    let follow = move || {
        thread::sleep(DELAY - PERIOD);
        let (mut last, mut quiet) = (read().fetched, QUIET_PERIODS);
        loop {
            thread::sleep(PERIOD);
            let Reading { ready, fetched } = read();
            (last, quiet) = (fetched, if fetched == last { quiet.saturating_add(1) } else { 0 });
            let text = match () {
                // A job in the background must not write over the shell's prompt.
                _ if tcgetpgrp(stderr()).is_ok_and(|group| group != getpgrp()) => String::new(),
                _ if ready < nodes => format!("yod: booting: {ready} of {} ready", count(nodes, "node")),
                _ if quiet < QUIET_PERIODS => format!("yod: loading {name}: {} sent", size(fetched)),
                _ => String::new(),
            };
            match &mut *WIDTH.lock().unwrap_or_else(PoisonError::into_inner) {
                Some(width) => replace(width, &text),
                None => return,
            }
        }
    };
    // The job can do without.
    _ = thread::Builder::new().name("meter".into()).spawn(follow);
}

/// Erases the line, for good.
pub fn stop() {
    let mut shown = WIDTH.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(mut width) = shown.take() {
        replace(&mut width, "");
    }
}

/// Writes `text` over a line of `width` characters, and leaves the cursor at the start. Any terminal can do that.
fn replace(width: &mut usize, text: &str) {
    if *width > 0 || !text.is_empty() {
        _ = io::stderr().write_all(format!("\r{text:width$}\r", width = *width).as_bytes());
    }
    *width = text.chars().count();
}
