//! What a Portals program needs beside Portals: its place in the job, and a way to meet its peers before they can talk.

mod cnos;
mod pmi;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    launcher::keep();
}
