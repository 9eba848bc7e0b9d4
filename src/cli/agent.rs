//! `assize agent`: capabilities and trust.

use std::process::ExitCode;

use assize_governance::trust::Observation;
use clap::Subcommand;
use serde_json::json;

use super::{
    args::KeyArg,
    output::{self, Page},
    render,
    shell::Shell,
};
use crate::{
    Result,
    ops::{
        agents::{
            history::AgentHistory,
            intend::Intend,
            list::ListAgents,
            register::{RegisterAgent, Registration},
            report::{Outcome, ReportAgent},
            show::GetAgent,
            try_intent::TryIntent,
        },
        routes::Performer,
    },
    report::view::Agent,
};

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
        /// success, failure, violation or neutral
        outcome: Outcome,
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

pub(crate) async fn run(shell: &Shell, command: AgentCommand) -> Result<ExitCode> {
    let backend = match command {
        AgentCommand::Register { .. } => shell.or_server(shell.open()).await?,
        AgentCommand::Show { .. } | AgentCommand::List | AgentCommand::History { .. } => {
            shell.or_server(shell.read()).await?
        }
        _ => shell.or_server(shell.open_with_hint()).await?,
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
            let agent = backend.perform(RegisterAgent { id, registration: asked }).await?;
            if !capabilities.iter().all(|asked| agent.capabilities.contains(asked)) {
                output::hint("the agent exists, and gains no capability; --replace widens it");
            }
            one(agent)
        }
        AgentCommand::Request { id, action, resource, dry_run, key } => {
            let intent = if dry_run {
                backend.perform(TryIntent { id, action, resource }).await?
            } else {
                backend.perform(Intend { id, action, resource, idempotency_key: key.key }).await?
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
            let signal = backend
                .perform(ReportAgent { id, outcome, source, idempotency_key: key.key })
                .await?;
            shell.print(&signal, 0, |page, it| {
                page.line(format_args!("{} to {}, {}", it.score_before, it.score, it.tier_name))
            })
        }
        AgentCommand::Show { id } => one(backend.perform(GetAgent { id }).await?),
        AgentCommand::List => {
            let all = backend.perform(ListAgents {}).await?.agents;
            shell.print(&json!({"agents": all}), 0, |page, _| table(page, &all))
        }
        AgentCommand::History { id } => {
            let mut entries = Vec::<crate::Entry>::new();
            while let page = backend
                .perform(AgentHistory { id: id.clone(), after: entries.len() as u64 })
                .await?
                .entries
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
