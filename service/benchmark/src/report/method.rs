//! What the report says about how it was made. These are HTML.

use crate::catalog::Benchmark;

pub const GENERAL: &str = "\
<p>Each measurement is an ordinary program, started by yod or by the launcher that it is compared with. The cases \
that are compared take turns, a different one first in each round, and the rounds are spread over the whole run. A \
figure is the median of the rounds; whiskers, bands and ranges go from the lowest to the highest. A gain is the \
median of the ratios within each round, and over several sizes each such ratio is their geometric mean. A gain is \
coloured if at least three rounds all agree on who is ahead. Between equals, three agree by chance one time in \
four, and six one time in 32.</p><p><b>Emulated</b> timings come from QEMU \
interpreting a node's instructions. They say little about hardware, and get no gain against timings that are not. \
<b>Oversubscribed</b> ones had more busy cores than the host has, so they mostly time its scheduler. Plots draw both \
kinds faintly, or with hollow markers.</p>";

pub const NO_LAUNCHER: &str = "\
<p>No other launcher was named. To see what Catamount gains over the one that you use, run this again with, for \
example, <code>-launcher 'mpirun -bind-to core'</code>.</p>";

pub const PROJECTION: &str = "\
<p>This is a projection, not a measurement. A bulk-synchronous program does a fixed grain of work on every core, and \
then waits at a barrier that costs nothing. Starting that grain at moments all through the trace, while none of the \
node's cores is in a detour, gives the distribution of one node's delay. With nodes independent of each other, a \
phase is delayed by the greatest of as many draws as there are nodes, and the curve is the exact mean of that. The \
line uses all rounds together, and the band each round alone.</p>";

pub fn heading(benchmark: Benchmark) -> &'static str {
    ["Noise", "Memory", "Network", "I/O", "Launch", "Cores"][benchmark as usize]
}

pub fn of(benchmark: Benchmark) -> &'static str {
    match benchmark {
        Benchmark::Noise => {
            "Every core of one node reads the time-stamp counter in a tight loop. A gap of at least 1 µs, and of nine \
             times the shortest, is a <i>selfish detour</i>. Each core then counts the work that it does in fixed time \
             quanta (FTQ) of 1 ms, and that work is checked. The traces shown are of the round with the median loss, \
             for its four noisiest cores."
        }
        Benchmark::Memory => {
            "STREAM's four loops run on every core of one node, over three arrays of up to 64 MiB a rank from \
             <code>malloc</code>, and a round gives its best pass. Random access XORs words of a table as large as two \
             of those; MUP/s is millions of updates a second. Rates are totals for the node, and every element is \
             checked. Catamount uses 2 MB pages unless told otherwise; another launcher gets what Linux gives it."
        }
        Benchmark::Network => {
            "Times are for one call on the slowest rank: the median of up to five batches, after a warm-up, with the \
             same buffers in every call. That favours a receiver which reads the sender's buffer, as under Catamount, \
             since the data stay in its cache. Every element is checked after each batch. Ping-pong is half a round trip between two ranks. A \
             stream has up to 64 messages under way, from one rank for bandwidth and from half of them for the rate. \
             Sendrecv goes round a ring, and roots rotate. For Reduce_scatter, Allgather and Alltoall the size is that \
             of each rank's block."
        }
        Benchmark::Io => {
            "Ranks write blocks of 1 MiB, to a file each and then interleaved in one file, and each reads and checks \
             what the next one wrote. Nothing is synced, so these rates are of the way to the file system and its \
             cache, not of its disks. Metadata rates are for empty files in one directory. Rates are totals for the \
             job."
        }
        Benchmark::Launch => {
            "The time from starting the launcher until it has ended, with a boot of the nodes unless they are \
             standing. The MPI program initialises, makes two small collective calls, and finalises."
        }
        Benchmark::Cores => {
            "The same job runs at one (SN), two (VN2) and four (VN4) ranks a node. The cores effectively used are the \
             ranks a node, times the time at SN, over the time with that many. The program's time is that of its \
             slowest rank, and the whole job's includes the launch; only the latter is known under another launcher. \
             The program's only check is its exit status."
        }
    }
}
