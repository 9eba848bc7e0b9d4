//! The routes whose request and answer are an operation's JSON. A server answers them, and a client
//! finds them by the operation's type.

use super::{
    Remote,
    agents::{
        history::AgentHistory, intend::Intend, list::ListAgents, register::RegisterAgent,
        report::ReportAgent, show::GetAgent, try_intent::TryIntent,
    },
    assessments::{
        cancel::CancelAssessment, decide_risk::DecideRisk, diff::Compare,
        finding_page::ListFindings, history::GetHistory, log::ListEntries, preflight::RunPreflight,
        start::StartAssessment, status::GetAssessment,
    },
    attempts::{fail::FailAttempt, heartbeat::Heartbeat, ready::ListReady},
    audit::verify::VerifyAssessment,
    catalog::GetCatalog,
    leases::{
        approvals::ListApprovals,
        approve::Approve,
        check::CheckRequest,
        complete::CompleteLease,
        create::CreateLease,
        deny::Deny,
        derive::DeriveFact,
        list::LeaseQuery,
        log::LeaseLog,
        report::ReportResult,
        revoke::RevokeLease,
        show::GetLease,
        tools::{CheckTool, OfferedTools},
    },
    repositories::{status::ListRepositories, waivers::ListWaivers, withdraw::WithdrawRisk},
    uploads::{
        missing::FindMissing,
        start::{PreflightUpload, StartUpload},
    },
};
use crate::{Assize, Query, Result, Resume};

#[derive(PartialEq)]
pub(crate) enum Method {
    Get,
    Post,
}

pub(crate) trait Routed: Remote {
    const METHOD: Method;
    /// Each `{name}` in it is a member of the request.
    const PATH: &'static str;
}

/// What is made of all the routes.
pub(crate) trait Table {
    fn add<O: Routed>(self) -> Self;
}

/// A store or a server. Either gives the same answer.
pub(crate) trait Performer: Clone + Send + Sync + 'static {
    fn perform<O: Routed>(&self, operation: O) -> impl Future<Output = Result<O::Answer>> + Send;
}

impl Performer for Assize {
    /// Its token may have ended since the last time.
    async fn perform<O: Routed>(&self, operation: O) -> Result<O::Answer> {
        self.recheck().await?;
        self.call(operation).await
    }
}

macro_rules! routes {
    ($($method:ident $path:literal $operation:ty;)*) => {
        $(impl Routed for $operation {
            const METHOD: Method = Method::$method;
            const PATH: &'static str = $path;
        })*

        pub(crate) fn add_all<T: Table>(table: T) -> T {
            table$(.add::<$operation>())*
        }
    };
}

routes! {
    Get "/v1/repositories" ListRepositories;
    Get "/v1/waivers" ListWaivers;
    Get "/v1/catalog" GetCatalog;
    Post "/v1/preflight" RunPreflight;
    Get "/v1/assessments" Query;
    Post "/v1/assessments" StartAssessment;
    Get "/v1/assessments/{id}" GetAssessment;
    Get "/v1/assessments/{id}/findings" ListFindings;
    Get "/v1/assessments/{id}/findings/{finding}" GetHistory;
    Get "/v1/assessments/{id}/log" ListEntries;
    Get "/v1/assessments/{id}/verification" VerifyAssessment;
    Get "/v1/assessments/{id}/diff" Compare;
    Post "/v1/assessments/{id}/resume" Resume;
    Post "/v1/assessments/{id}/cancel" CancelAssessment;
    Post "/v1/assessments/{id}/decisions" DecideRisk;
    Post "/v1/assessments/{id}/withdrawals" WithdrawRisk;
    Post "/v1/uploads/missing" FindMissing;
    Post "/v1/uploads/preflight" PreflightUpload;
    Post "/v1/uploads/assessments" StartUpload;
    Get "/v1/roles/{role}/ready" ListReady;
    Post "/v1/attempt/heartbeat" Heartbeat;
    Post "/v1/attempt/fail" FailAttempt;
    Get "/v1/leases" LeaseQuery;
    Post "/v1/leases" CreateLease;
    Get "/v1/leases/{lease}" GetLease;
    Get "/v1/leases/{lease}/log" LeaseLog;
    Post "/v1/leases/{lease}/check" CheckRequest;
    Post "/v1/leases/{lease}/results" ReportResult;
    Post "/v1/leases/{lease}/tools" OfferedTools;
    Post "/v1/leases/{lease}/tools/check" CheckTool;
    Post "/v1/leases/{lease}/facts" DeriveFact;
    Post "/v1/leases/{lease}/approvals" Approve;
    Post "/v1/leases/{lease}/denials" Deny;
    Post "/v1/leases/{lease}/complete" CompleteLease;
    Post "/v1/leases/{lease}/revoke" RevokeLease;
    Get "/v1/approvals" ListApprovals;
    Get "/v1/agents" ListAgents;
    Post "/v1/agents" RegisterAgent;
    Get "/v1/agents/{id}" GetAgent;
    Get "/v1/agents/{id}/log" AgentHistory;
    Get "/v1/agents/{id}/forecast" TryIntent;
    Post "/v1/agents/{id}/requests" Intend;
    Post "/v1/agents/{id}/reports" ReportAgent;
}
