//! Teams and contexts.

use crate::context;
use crate::team::{Handle, Members, Team};
use crate::world::World;
use std::ffi::{c_int, c_long};

/// `SHMEM_TEAM_NUM_CONTEXTS`.
const NUM_CONTEXTS: c_long = 1;

/// `SHMEM_CTX_SERIALIZED`, `PRIVATE` and `NOSTORE`. They are promises that no context here would gain from.
const CONTEXT_OPTIONS: c_long = 0b111;

const OK: c_int = 0;
const FAILED: c_int = 1;

/// `shmem_team_config_t`.
#[repr(C)]
struct Config {
    num_contexts: c_int,
}

fn valid(handle: Handle) -> Option<&'static Team> {
    (handle != Handle::INVALID).then(|| World::current().teams.get(handle))
}

fn split(parent: &Team, members: Option<Members>, config: Option<&Config>, mask: c_long) -> Result<Handle, ()> {
    let contexts = config.filter(|_| mask & NUM_CONTEXTS != 0).map_or(0, |config| config.num_contexts);
    parent.split(World::current(), members, contexts)
}

extern "C" fn my_pe(team: Handle) -> c_int {
    valid(team).map_or(-1, |team| team.me as c_int)
}

extern "C" fn n_pes(team: Handle) -> c_int {
    valid(team).map_or(-1, |team| team.members.size as c_int)
}

extern "C" fn get_config(team: Handle, mask: c_long, config: Option<&mut Config>) -> c_int {
    match (valid(team), config) {
        (Some(_), _) if mask == 0 => OK,
        (Some(team), Some(config)) if mask == NUM_CONTEXTS => {
            config.num_contexts = team.contexts;
            OK
        }
        _ => FAILED,
    }
}

extern "C" fn translate_pe(from: Handle, pe: c_int, to: Handle) -> c_int {
    let translate = || valid(to)?.members.index(valid(from)?.members.get(pe)?);
    translate().map_or(-1, |index| index as c_int)
}

extern "C" fn split_strided(
    parent: Handle,
    start: c_int,
    stride: c_int,
    size: c_int,
    config: Option<&Config>,
    mask: c_long,
    team: &mut Handle,
) -> c_int {
    let made = valid(parent)
        .and_then(|parent| split(parent, Some(parent.members.part(start, stride, size)?), config, mask).ok());
    *team = made.unwrap_or(Handle::INVALID);
    made.map_or(FAILED, |_| OK)
}

extern "C" fn split_2d(
    parent: Handle,
    width: c_int,
    row_config: Option<&Config>,
    row_mask: c_long,
    row: &mut Handle,
    column_config: Option<&Config>,
    column_mask: c_long,
    column: &mut Handle,
) -> c_int {
    let make = |parent: &Team| {
        let (me, size) = (parent.me as c_int, parent.members.size as c_int);
        let (width, members) = (width.min(size), parent.members);
        let (x, first) = (me % width, me - me % width);
        let row = split(parent, members.part(first, 1, width.min(size - first)), row_config, row_mask).ok()?;
        let column = split(parent, members.part(x, width, (size - x - 1) / width + 1), column_config, column_mask);
        Some((row, column.inspect_err(|()| destroy(row)).ok()?))
    };
    let made = valid(parent).filter(|_| width > 0).and_then(make);
    (*row, *column) = made.unwrap_or((Handle::INVALID, Handle::INVALID));
    made.map_or(FAILED, |_| OK)
}

extern "C" fn destroy(team: Handle) {
    if team != Handle::INVALID {
        World::current().destroy_team(team);
    }
}

extern "C" fn sync(team: Handle) -> c_int {
    let world = World::current();
    world.teams.get(team).sync(world);
    OK
}

extern "C" fn create_ctx(team: Handle, options: c_long, context: &mut context::Handle) -> c_int {
    let made = valid(team).filter(|_| options & !CONTEXT_OPTIONS == 0).and_then(|_| context::Handle::create(team));
    *context = made.unwrap_or(context::Handle::INVALID);
    made.map_or(FAILED, |_| OK)
}

extern "C" fn ctx_create(options: c_long, context: &mut context::Handle) -> c_int {
    create_ctx(Handle::WORLD, options, context)
}

extern "C" fn ctx_destroy(context: context::Handle) {
    if context != context::Handle::INVALID {
        context.destroy(World::current());
    }
}

extern "C" fn ctx_get_team(context: context::Handle, team: &mut Handle) -> c_int {
    *team = if context == context::Handle::INVALID { Handle::INVALID } else { context.open().1 };
    if *team == Handle::INVALID { FAILED } else { OK }
}

export! {
    "team_my_pe" => my_pe;
    "team_n_pes" => n_pes;
    "team_get_config" => get_config;
    "team_translate_pe" => translate_pe;
    "team_split_strided" => split_strided;
    "team_split_2d" => split_2d;
    "team_destroy" => destroy;
    "team_sync" => sync;
    "team_create_ctx" => create_ctx;
    "ctx_create" => ctx_create;
    "ctx_destroy" => ctx_destroy;
    "ctx_get_team" => ctx_get_team;
}
