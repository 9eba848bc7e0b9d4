//! The first page of `--help`, with the commands in groups.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &str); 8] = [
    ("Assess", "assess init preflight start run resume cancel"),
    ("Read the results", "status findings list log history diff catalog"),
    ("Follow repositories and decide risks", "repo risk waivers"),
    ("Audit", "verify export checkpoint key cert"),
    ("Run a server and a store", "serve token mcp store"),
    ("Do the work of a role", "attempt worker evaluate"),
    ("Bound an agent", "lease gateway agent"),
    ("Set up a shell", "completions"),
];

pub(super) fn grouped(command: Command) -> Command {
    let heading = *command.get_styles().get_header();
    let literal = *command.get_styles().get_literal();
    let mut text = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for (title, names) in GROUPS {
        let _ = writeln!(text, "\n{heading}{title}:{heading:#}");
        for member in names.split(' ').filter_map(|name| command.find_subcommand(name)) {
            let about = member.get_about().unwrap_or_default();
            let _ = writeln!(text, "  {literal}{:12}{literal:#} {about}", member.get_name());
        }
    }
    let _ = write!(text, "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(text)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::cli::args::Cli;

    #[test]
    fn each_command_is_in_one_group() {
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|(_, names)| names.split(' ')).collect();
        let command = Cli::command();
        let mut all: Vec<_> = command.get_subcommands().map(Command::get_name).collect();
        grouped.sort_unstable();
        all.sort_unstable();
        assert_eq!(grouped, all);
    }
}
