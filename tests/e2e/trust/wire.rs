//! A client that speaks the agent's protocol byte by byte, sharing no code with the agent.

use std::sync::Arc;

use drainpipe_tests::lab::*;
use russh::{
    ChannelStream,
    client::{self, Handle, Handler, Msg},
    keys::PublicKeyOrCertificate,
};
use serde_json::Value;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, ReadHalf, WriteHalf},
    sync::Mutex,
};

pub struct Wire {
    stream: BufReader<ReadHalf<ChannelStream<Msg>>>,
    output: Arc<Mutex<WriteHalf<ChannelStream<Msg>>>>,
    host_key: String,
    _session: Handle<AnyHost>,
}

pub struct AnyHost;

impl Handler for AnyHost {
    type Error = russh::Error;

    async fn check_server_key(&mut self, _: &PublicKeyOrCertificate) -> Result<bool, russh::Error> {
        Ok(true)
    }
}

/// Logs in as every agent does, having proved nothing.
pub async fn stranger(relay: &Relay) -> Handle<AnyHost> {
    let mut session = client::connect(Arc::default(), relay.address, AnyHost).await.unwrap();
    assert!(session.authenticate_none("drainpipe-agent").await.unwrap().success());
    session
}

impl Wire {
    pub async fn open(relay: &Relay) -> Self {
        let session = stranger(relay).await;
        let channel = session.channel_open_session().await.unwrap();
        channel.request_subsystem(false, "drainpipe").await.unwrap();
        let (input, output) = tokio::io::split(channel.into_stream());
        Self {
            stream: BufReader::new(input),
            output: Arc::new(output.into()),
            host_key: relay.host_key(),
            _session: session,
        }
    }

    /// Does not wait for the bytes to be taken: the relay may answer, and close, before it has read them all.
    pub fn send(&mut self, line: &str) {
        let (output, line) = (self.output.clone(), format!("{line}\n"));
        tokio::spawn(async move { output.lock().await.write_all(line.as_bytes()).await });
    }

    pub async fn receive(&mut self) -> Value {
        let mut line = String::new();
        patiently("a line from the relay", self.stream.read_line(&mut line)).await.unwrap();
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("not JSON: {line:?}"))
    }

    pub async fn closed(&mut self) {
        while self.stream.read_line(&mut String::new()).await.is_ok_and(|bytes| bytes > 0) {}
    }

    /// Says hello, and gives the message to sign for `request`.
    pub async fn message_for(&mut self, key: &SshKey, request: &str) -> String {
        self.send(&json!({"version": 1, "keys": [key.public]}).to_string());
        let challenge = self.receive().await;
        format!(
            "drainpipe-request-v1\n{}\n{}\n{request}\n",
            self.host_key,
            challenge["challenge"].as_str().unwrap()
        )
    }

    /// The signed request, with the real `ssh-keygen` signing.
    pub async fn sign(&mut self, lab: &Lab, key: &SshKey, request: &str) -> Value {
        let message = self.message_for(key, request).await;
        let signer = lab.host.runner(tool("ssh-keygen")).quiet().stdin(message);
        let signature =
            signer.run(&format!("-q -Y sign -n drainpipe -f {}", key.path.display())).await.succeeds().stdout;
        json!({"request": request, "operator": {"credential": key.public, "signature": signature}})
    }

    /// Sends it, and gives the result.
    pub async fn ask(&mut self, signed: &Value) -> Value {
        self.send(&signed.to_string());
        loop {
            let event = self.receive().await;
            if event["event"] == "result" {
                return event;
            }
        }
    }
}
