//! The connection file that Jupyter hands to a kernel, and the sockets that it asks for.

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::path::Path;

/// How long a closing socket may take to deliver its last messages.
const LINGER_MS: i32 = 500;
/// zmq drops what a slow subscriber has not read past this many messages; its default is 1,000.
const BACKLOG: i32 = 100_000;
const SIGNATURE_SCHEME: &str = "hmac-sha256";

#[derive(Deserialize)]
pub struct Connection {
    #[serde(default)]
    pub key: String,
    signature_scheme: Option<String>,
    transport: Transport,
    ip: String,
    shell_port: u16,
    control_port: u16,
    stdin_port: u16,
    iopub_port: u16,
    hb_port: u16,
}

pub struct Sockets {
    pub iopub: zmq::Socket,
    pub stdin: zmq::Socket,
    pub control: zmq::Socket,
    pub heartbeat: zmq::Socket,
    pub shell: zmq::Socket,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Transport {
    Tcp,
    Ipc,
}

impl Connection {
    pub fn read(path: &Path) -> Result<Self> {
        let parse = || anyhow::Ok(serde_json::from_slice::<Self>(&std::fs::read(path)?)?);
        let connection = parse().with_context(|| {
            format!(
                "{} is not a connection file. Jupyter writes one when it starts the kernel; \
                 `dispatch-lab lab` starts Jupyter",
                path.display()
            )
        })?;
        let scheme = connection.signature_scheme.as_deref();
        let scheme = scheme.unwrap_or(SIGNATURE_SCHEME);
        ensure!(
            connection.key.is_empty() || scheme == SIGNATURE_SCHEME,
            "cannot sign messages with `{scheme}`. Set Jupyter's Session.signature_scheme to \
             `{SIGNATURE_SCHEME}`, its default."
        );
        Ok(connection)
    }

    pub fn bind(&self) -> Result<Sockets> {
        let context = zmq::Context::new();
        let bind = |kind, port| -> Result<zmq::Socket> {
            let socket = context.socket(kind)?;
            socket.set_linger(LINGER_MS)?;
            socket.set_sndhwm(BACKLOG)?;
            socket.set_ipv6(self.ip.contains(':'))?;
            match kind {
                // Every subscriber is welcomed, not only the first for each topic.
                zmq::XPUB => socket.set_xpub_verbose(true)?,
                // A client that reconnects under its old name takes over from its old connection.
                _ => socket.set_router_handover(true)?,
            }
            let address = match self.transport {
                Transport::Tcp => format!("tcp://{}:{port}", self.ip),
                Transport::Ipc => format!("ipc://{}-{port}", self.ip),
            };
            let bound = socket.bind(&address);
            bound.with_context(|| format!("cannot listen on {address}"))?;
            Ok(socket)
        };
        // The shell comes last, so that a client that reaches it can reach the rest.
        let sockets = Sockets {
            iopub: bind(zmq::XPUB, self.iopub_port)?,
            stdin: bind(zmq::ROUTER, self.stdin_port)?,
            control: bind(zmq::ROUTER, self.control_port)?,
            heartbeat: bind(zmq::ROUTER, self.hb_port)?,
            shell: bind(zmq::ROUTER, self.shell_port)?,
        };
        // A prompt that reaches nobody must fail, or its cell would wait for ever.
        sockets.stdin.set_router_mandatory(true)?;
        Ok(sockets)
    }
}
