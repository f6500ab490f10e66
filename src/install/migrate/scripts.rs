//! Tells a script that only makes or removes the volume's directory from one that does more.

/// What the stock scripts of any release call that directory.
const DIRECTORY: [&str; 3] = ["$VOL_DIR", "$absolutePath", "$path"];

pub fn is_stock(name: &str, script: &str) -> bool {
    let commands = commands(script);
    match (name, commands.split_once(" chmod ")) {
        ("teardown", _) => commands == "rm -rf DIR",
        (_, Some((make, parent))) => {
            make == "mkdir -m 0777 -p DIR" && ["700 DIR/..", "701 DIR/.."].contains(&parent)
        }
        (_, None) => ["mkdir -m 0777 -p DIR", "mkdir -m 0700 -p DIR"].contains(&&*commands),
    }
}

/// Its words, without comments, quoting, and what only reads its arguments.
fn commands(script: &str) -> String {
    let code = script
        .lines()
        .filter(|line| !line.trim_start().starts_with('#'))
        .collect::<Vec<_>>()
        .join(" ");
    let code = DIRECTORY
        .iter()
        .fold(code.replace(['"', '\'', '{', '}'], "").replace(';', " "), |code, name| {
            code.replace(name, "DIR")
        });
    let reads_options = |word: &str| {
        let is_letters = |text: &str| text.chars().all(|c| c.is_ascii_alphabetic() || c == ':');
        [
            "while", "getopts", "opt", "do", "case", "$opt", "in", "esac", "done", "set", "-e",
            "-eu", "path=$1",
        ]
        .contains(&word)
            || word
                .strip_suffix("=$OPTARG")
                .or(word.strip_suffix(')'))
                .or(word.strip_suffix(':'))
                .is_some_and(is_letters)
    };
    code.split_whitespace().skip_while(|word| reads_options(word)).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_plain_mkdir_or_rm_is_stock() {
        let options = "while getopts 'p:s:' opt; do case $opt in p) absolutePath=$OPTARG;; s) size=$OPTARG;; esac; done\n";
        for (name, script, expected) in [
            ("setup", "#!/bin/sh\r\nset -eu\r\n  mkdir  -m 0777 -p '${VOL_DIR}'\r\n", true),
            (
                "setup",
                &format!("{options}mkdir -m 0777 -p $absolutePath\nchmod 701 $absolutePath/.."),
                true,
            ),
            ("teardown", "path=$1; rm -rf \"$path\"", true),
            ("setup", "mkdir -m 0777 -p $VOL_DIR; chmod 700 $VOL_DIR/..; xfs_quota", false),
            ("setup", "mkdir -m 0750 -p $VOL_DIR", false),
            ("teardown", "mv $VOL_DIR /archive", false),
            ("teardown", "umount $VOL_DIR\nrm -rf $VOL_DIR", false),
            ("teardown", "rm -rf $VOL_DIR/cache", false),
            (
                "teardown",
                &format!("{}rm -rf $absolutePath", options.replace("size=$OPTARG", "backup")),
                false,
            ),
            ("teardown", "", false),
        ] {
            assert_eq!(super::is_stock(name, script), expected, "{script}");
        }
    }
}
