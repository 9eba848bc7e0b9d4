//! Which permission each route needs, written down apart from the routes.

use std::collections::BTreeMap;

use crate::{Assize, Expiry, Hosting, Permission, Server, system::outbound};

/// On each line, a permission and then the routes that need it.
const NEEDS: &str = "
    read    GET /v1/repositories, GET /v1/catalog, GET /v1/assessments, GET /v1/assessments/{id}
    read    GET /v1/assessments/{id}/findings, GET /v1/assessments/{id}/log
    read    GET /v1/assessments/{id}/events, GET /v1/assessments/{id}/verification
    read    GET /v1/assessments/{id}/diff, GET /v1/leases/{lease}, GET /v1/approvals
    read    GET /v1/openapi.json, GET /metrics, POST /mcp
    read    POST /api/v1/intents/check, GET /api/v1/trust/{agentId}, GET /api/v1/health
    read    GET /api/v1/trust/admit, GET /v1/waivers, GET /v1/assessments/{id}/findings/{finding}
    read    GET /, GET /approvals, POST /sign-out, GET /assessments, GET /assessments/{id}
    read    GET /repositories, GET /repositories/{name}, GET /waivers, GET /assessments/{id}/findings/{finding}
    read    GET /assessments/{id}/journal, GET /assessments/{id}/compare
    read    GET /v1/leases, GET /v1/leases/{lease}/log, GET /leases, GET /leases/{lease}
    read    GET /v1/agents, GET /v1/agents/{id}, GET /v1/agents/{id}/log, GET /v1/agents/{id}/forecast
    start   POST /v1/agents
    risk    POST /v1/agents/{id}/reports
    work    POST /v1/agents/{id}/requests, POST /v1/leases/{lease}/results
    work    POST /v1/leases/{lease}/tools, POST /v1/leases/{lease}/tools/check
    start   POST /v1/preflight, POST /v1/assessments, POST /v1/leases, POST /v1/leases/{lease}/facts
    start   POST /api/v1/trust/admit, GET /start, POST /start
    upload  POST /v1/uploads/missing, POST /v1/uploads/files, POST /v1/uploads/preflight
    upload  POST /v1/uploads/assessments
    resume  POST /v1/assessments/{id}/resume, GET /assessments/{id}/resume, POST /assessments/{id}/resume
    cancel  POST /v1/assessments/{id}/cancel, GET /assessments/{id}/cancel, POST /assessments/{id}/cancel
    cancel  POST /v1/leases/{lease}/revoke
    export  GET /v1/assessments/{id}/export
    risk    POST /v1/assessments/{id}/decisions, GET /assessments/{id}/decide, POST /assessments/{id}/decide
    risk    POST /v1/assessments/{id}/withdrawals, GET /assessments/{id}/withdraw/{finding}
    risk    POST /assessments/{id}/withdraw/{finding}, POST /v1/leases/{lease}/denials
    risk    GET /approvals/{lease}/{receipt}, POST /approvals/{lease}/{receipt}
    risk    POST /v1/leases/{lease}/approvals, POST /api/v1/trust/{agentId}/signal
    work    GET /v1/roles/{role}/ready, POST /v1/assessments/{id}/attempts, GET /v1/attempt/subject
    work    POST /v1/attempt/heartbeat, POST /v1/attempt/record, POST /v1/attempt/submit
    work    POST /v1/attempt/fail, POST /v1/leases/{lease}/check, POST /v1/leases/{lease}/complete
    work    POST /v1/execute, POST /api/v1/intents";

fn table() -> BTreeMap<&'static str, Permission> {
    let mut table = BTreeMap::new();
    for (permission, routes) in NEEDS.lines().filter_map(|line| line.trim().split_once(' ')) {
        for route in routes.split(',') {
            table.insert(route.trim(), permission.parse().unwrap());
        }
    }
    table
}

#[tokio::test]
async fn every_route_but_the_health_check_needs_its_permission_and_no_other() {
    let folder = tempfile::tempdir().unwrap();
    let assize = Assize::open(folder.path()).await.unwrap();
    let token = async |name: &str, allowed| {
        let made = assize.create_token(name, allowed, "1h".parse::<Expiry>().unwrap());
        made.await.unwrap().token.unwrap()
    };
    let mut only = BTreeMap::new();
    let mut with_read = BTreeMap::new();
    let mut all_but = BTreeMap::new();
    for &one in Permission::ALL {
        let rest =
            Permission::ALL.iter().copied().filter(|it| ![one, Permission::Admin].contains(it));
        all_but.insert(one, token(&format!("not-{one}"), rest.collect()).await);
        only.insert(one, token(one.name(), vec![one]).await);
        with_read.insert(one, token(&format!("read-{one}"), vec![one, Permission::Read]).await);
    }
    let revoked = token("gone", vec![Permission::Admin]).await;
    assize.revoke_token("gone", None).await.unwrap();
    let wrong = format!("assize_admin_{}", "0".repeat(64));

    let server = Server::bind(assize.clone(), "127.0.0.1:0", Hosting::default()).await.unwrap();
    let url = server.url();
    let client = outbound::client(&url.parse().unwrap()).unwrap();
    let send = async |route: &str, token: Option<&String>| {
        let (method, path) = route.split_once(' ').unwrap();
        let request =
            client.request(method.parse().unwrap(), url.clone() + &path.replace(['{', '}'], ""));
        token.into_iter().fold(request, |request, it| request.bearer_auth(it)).send().await.unwrap()
    };
    let status =
        async |route: &str, token: Option<&String>| send(route, token).await.status().as_u16();
    let walk = async {
        let table = table();
        for (route, needs) in &table {
            for token in [None, Some(&wrong), Some(&revoked)] {
                assert_eq!(status(route, token).await, 401, "{route}");
            }
            assert_eq!(status(route, Some(&all_but[needs])).await, 403, "{route}");
            // Nobody signs in to the workbench without `read`.
            let tokens = if route.contains("/v1/") { &only } else { &with_read };
            let with_it = status(route, Some(&tokens[needs])).await;
            assert!(!matches!(with_it, 401 | 403 | 405 | 500..), "{route}: {with_it}");
        }
        // A router cannot be asked for its routes, and no document lists the workbench's.
        let pages = include_str!("../web/mod.rs").split(".route(\"").skip(1);
        for (path, handlers) in pages.filter_map(|route| route.split_once('"')) {
            for method in ["get", "post"].iter().filter(|it| handlers.contains(&format!("{it}("))) {
                let route = format!("{} {path}", method.to_uppercase());
                assert!(path == "/sign-in" || table.contains_key(&*route), "{route}");
            }
        }
        assert_eq!(status("GET /healthz", None).await, 200);

        let document = send("GET /v1/openapi.json", Some(&only[&Permission::Read])).await;
        let document: serde_json::Value =
            serde_json::from_slice(&document.bytes().await.unwrap()).unwrap();
        for (path, methods) in document["paths"].as_object().unwrap() {
            for (method, described) in methods.as_object().unwrap() {
                let route = format!("{} {path}", method.to_uppercase());
                if route != "GET /healthz" {
                    assert_eq!(described["description"], format!("Needs `{}`.", table[&*route]));
                }
            }
        }
    };
    server.run(walk).await;
}
