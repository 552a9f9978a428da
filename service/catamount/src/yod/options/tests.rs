use super::*;

fn read(line: &str) -> Result<Request, String> {
    Options::read_with(line.split_whitespace().map(OsString::from), || Ok(Defaults::default()))
}

fn options(line: &str) -> Options {
    let Ok(Request::Run(options)) = read(line) else { panic!("{line}: {:?}", read(line)) };
    *options
}

#[test]
fn every_spelling_of_the_size_and_the_ranks_a_node() {
    for line in ["-sz 4", "-size 4", "-np 4", "-n 4", "--sz 4", "--np=4", "-sz=4", "--oversubscribe -n 2 -sz 4"] {
        assert_eq!(options(&format!("{line} a")).given.size, Some(Size::Ranks(4)), "{line}");
    }
    for (line, ranks) in [("-SN", 1), ("-VN", 2), ("-VN12", 12), ("--VN3", 3), ("-N 5", 5), ("-SN -ppn 6", 6)] {
        assert_eq!(options(&format!("{line} a")).given.ranks_a_node, Some(ranks), "{line}");
    }
}

#[test]
fn options_end_at_the_program() {
    let options = options("-label -setenv A=-b=c -report -r a.out -sz 3 -- -help");
    assert_eq!(options.subsets[0].command, ["a.out", "-sz", "3", "--", "-help"]);
    assert_eq!((options.given.size, options.label, options.report), (None, true, Some("-r".into())));
    assert_eq!(options.setenv, [Variable::text("A", "-b=c")]);
    assert_eq!(self::options("-- -odd-name").given.command, ["-odd-name"]);
}

#[test]
fn a_mistake_names_the_option_and_the_cure() {
    for (line, message) in [
        ("-lable a", "unknown option -lable; did you mean -label?"),
        ("-zs 4 a", "unknown option -zs; did you mean -sz?"),
        ("-f jobs", "unknown option -f; did you mean -F?"),
        ("-Heap 1G a", "unknown option -Heap; did you mean -heap?"),
        ("-smallpages a", "unknown option -smallpages; did you mean -small_pages?"),
        ("-dry a", "unknown option -dry; did you mean -dry-run?"),
        ("\u{2013}sz 4 a", "'\u{2013}sz' starts with a typographic dash; type -sz"),
        ("-list 3..1 a", "bad value '3..1' for -list: 3..1 runs backwards"),
        ("-list 0-3,2 a", "bad value '0-3,2' for -list: node 2 is named twice"),
        ("-list 1,,2 a", "bad value '1,,2' for -list: give node ids and ranges, as in 0..3,7"),
        ("-list 0..99999999999 a", "bad value '0..99999999999' for -list: the highest node id is 16777199"),
        ("-F jobs a", "-F names the programs, so 'a' cannot follow it"),
        ("-F jobs -sz 2", "with -F, -sz goes on the file's lines"),
        ("-vn4 a", "unknown option -vn4; did you mean -VN4?"),
        ("-np4 a", "unknown option -np4; did you mean -np 4?"),
        ("-xyzzy a", "unknown option -xyzzy; yod -help lists the options"),
        ("--timeout 5 a", "-timeout is another launcher's option; use -tlimit"),
        ("-sz", "-sz needs a value"),
        ("-label=1 a", "-label takes no value"),
        ("-sz 2", "no program was given; try yod -help"),
        ("-sz -1 a", "bad value '-1' for -sz: give a whole number from 1 to 2147483647, or all"),
        ("-VN0 a", "bad option -VN0: after -VN, give a whole number from 1 to 2147483647"),
        ("-mem 512 a", "bad value '512' for -mem: it must be at least 64 MiB"),
        ("-os dos a", "bad value 'dos' for -os: it must be qk or linux"),
        ("-portals fast a", "bad value 'fast' for -portals: it must be generic or accelerated"),
        ("-setenv =1 a", "bad value '=1' for -setenv: give NAME=VALUE"),
    ] {
        assert_eq!(read(line).unwrap_err(), message);
    }
}
