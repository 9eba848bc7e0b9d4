//! `assize agent`: capabilities and trust.

use std::process::ExitCode;

use assize_governance::trust::Observation;
use clap::{Subcommand, ValueEnum};
use serde_json::json;

use super::{
    args::KeyArg,
    output::{self, Page},
    render,
    shell::Shell,
};
use crate::{Result, ops::agents::register::Registration, report::view::Agent};

#[derive(Subcommand)]
pub(crate) enum AgentCommand {
    /// Register an agent, at a score of 500. One that exists loses the capabilities not listed
    Register {
        /// The agent's id
        id: String,
        /// *, ACTION, ACTION:* or ACTION:RESOURCE; may be repeated
        #[arg(long = "capability", value_name = "CAPABILITY")]
        capabilities: Vec<String>,
        /// A name for people [default: its id]
        #[arg(long)]
        name: Option<String>,
        /// BLACK_BOX, GRAY_BOX or WHITE_BOX
        #[arg(long, value_name = "TIER", default_value = "BLACK_BOX")]
        observation: Observation,
        /// Change an agent that exists, even to widen it. Its score stays
        #[arg(long)]
        replace: bool,
    },
    /// Ask whether an agent may act. It exits with 0 if so, and else with 1
    Request {
        /// The agent's id
        id: String,
        /// Such as `read`
        action: String,
        /// Such as `documents/plan.md`
        resource: String,
        /// Only say what the answer would be
        #[arg(long)]
        dry_run: bool,
        #[command(flatten)]
        key: KeyArg,
    },
    /// Report how an agent did
    Report {
        /// The agent's id
        id: String,
        outcome: Reported,
        /// Where the report comes from, for the journal
        #[arg(long, value_name = "TEXT", default_value = "operator")]
        source: String,
        #[command(flatten)]
        key: KeyArg,
    },
    /// Show an agent
    Show {
        /// The agent's id
        id: String,
    },
    /// List the agents
    List,
    /// Show an agent's journal
    History {
        /// The agent's id
        id: String,
    },
}

#[derive(Clone, PartialEq, ValueEnum)]
pub(crate) enum Reported {
    Success,
    Failure,
}

pub(crate) async fn run(shell: &Shell, command: AgentCommand) -> Result<ExitCode> {
    let assize = match command {
        AgentCommand::Register { .. } => shell.open().await?,
        AgentCommand::Show { .. } | AgentCommand::List | AgentCommand::History { .. } => {
            shell.read().await?
        }
        _ => shell.open_with_hint().await?,
    };
    let one = |agent: Agent| {
        shell.print(&agent, 0, |page, agent| table(page, std::slice::from_ref(agent)))
    };
    match command {
        AgentCommand::Register { id, capabilities, name, observation, replace } => {
            let asked = Registration {
                name: name.unwrap_or_default(),
                capabilities: capabilities.clone(),
                observation,
                replace,
            };
            let agent = assize.register_agent(&id, asked).await?;
            if !capabilities.iter().all(|asked| agent.capabilities.contains(asked)) {
                output::hint("the agent exists, and gains no capability; --replace widens it");
            }
            one(agent)
        }
        AgentCommand::Request { id, action, resource, dry_run, key } => {
            let intent = if dry_run {
                assize.try_intent(&id, &action, &resource).await?
            } else {
                assize.intend(&id, &action, &resource, key.key.as_deref()).await?
            };
            shell.print(&intent, u8::from(!intent.allowed), |page, intent| {
                page.line(format_args!(
                    "{}: {} [{}]",
                    intent.tier,
                    intent.reason,
                    intent.constraints.join(" ")
                ));
            })
        }
        AgentCommand::Report { id, outcome, source, key } => {
            let signal = assize
                .report_agent(&id, outcome == Reported::Success, &source, key.key.as_deref())
                .await?;
            shell.print(&signal, 0, |page, it| {
                page.line(format_args!("{} to {}, {}", it.score_before, it.score, it.tier_name))
            })
        }
        AgentCommand::Show { id } => one(assize.agent(&id).await?),
        AgentCommand::List => {
            let all = assize.agents().await?;
            shell.print(&json!({"agents": all}), 0, |page, _| table(page, &all))
        }
        AgentCommand::History { id } => {
            let mut entries = Vec::<crate::Entry>::new();
            while let page = assize.agent_history(&id, entries.len() as u64).await?
                && !page.is_empty()
            {
                entries.extend(page);
            }
            shell.print(&json!({"entries": entries}), 0, |page, _| render::entries(page, &entries))
        }
    }
}

fn table(page: &mut Page, agents: &[Agent]) {
    let rows = agents.iter().map(|it| {
        [
            it.id.clone(),
            it.score.to_string(),
            format!("{} {}", it.tier, it.tier_name),
            it.capabilities.join(" "),
        ]
    });
    page.titled_table(["AGENT", "SCORE", "TIER", "CAPABILITIES"], rows);
}
