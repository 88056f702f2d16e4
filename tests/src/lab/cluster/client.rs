//! The lab's Kubernetes client.

use std::path::Path;

use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use kube::client::ConfigExt;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tower::Layer;

/// One HTTP/2 connection with no retries. `kube`'s own client would make a TLS handshake for each of
/// hundreds of simultaneous requests, and those would show in the benchmark.
pub async fn connect(kubeconfig: &Path) -> Client {
    let kubeconfig = Kubeconfig::read_from(kubeconfig).expect("a kubeconfig");
    let config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
    let config = config.expect("a usable kubeconfig");
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let tls = config.rustls_client_config().expect("TLS settings");
    let https =
        HttpsConnectorBuilder::new().with_tls_config(tls).https_only().enable_http2().wrap_connector(tcp);
    let http = legacy::Client::builder(TokioExecutor::new()).http2_only(true).build(https);
    Client::new(config.base_uri_layer().layer(http), "default")
}
