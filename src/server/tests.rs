//! A walk of the table from which the router is built.

use std::time::Duration;

use super::{route::Handler, *};
use crate::{Expiry, Permission};

#[tokio::test]
async fn every_route_but_the_health_check_refuses_a_caller_without_its_permission() {
    let folder = tempfile::tempdir().unwrap();
    let assize = Assize::open(folder.path()).await.unwrap();
    let token = async |name: &str, allowed| {
        let made = assize.create_token(name, allowed, Expiry::After(Duration::from_secs(3600)));
        made.await.unwrap().token.unwrap()
    };
    let mut all_but = std::collections::BTreeMap::new();
    for &lacking in Permission::ALL {
        let rest =
            Permission::ALL.iter().copied().filter(|it| ![lacking, Permission::Admin].contains(it));
        all_but.insert(lacking, token(lacking.name(), rest.collect()).await);
    }
    let (admin, revoked) = (
        token("root", vec![Permission::Admin]).await,
        token("gone", vec![Permission::Admin]).await,
    );
    assize.revoke_token("gone", None).await.unwrap();
    let wrong = format!("assize_root_{}", "0".repeat(64));

    let server = Server::bind(assize.clone(), "127.0.0.1:0", Hosting::default()).await.unwrap();
    let url = server.url();
    let routes = server.shared.routes.iter().map(|route| {
        let needs = if let Handler::Needs(needs, _) = route.handler { Some(needs) } else { None };
        (route.method.clone(), route.path, needs)
    });
    let routes: Vec<_> = routes.collect();
    let client = crate::http::client(&url.parse().unwrap()).unwrap();
    let walk = async {
        for (method, path, needs) in routes {
            let status = async |token: Option<&String>| {
                let request =
                    client.request(method.clone(), url.clone() + &path.replace(['{', '}'], ""));
                let request =
                    token.into_iter().fold(request, |request, it| request.bearer_auth(it));
                request.send().await.unwrap().status().as_u16()
            };
            for token in [None, Some(&wrong), Some(&revoked)] {
                assert_eq!(
                    status(token).await,
                    if path == "/healthz" { 200 } else { 401 },
                    "{path}"
                );
            }
            if let Some(needs) = needs {
                assert_eq!(status(Some(&all_but[&needs])).await, 403, "{path}");
                assert!(!matches!(status(Some(&admin)).await, 401 | 403 | 500..), "{path}");
            }
        }
    };
    server.run(walk).await;
}
