//! The channel to one process of a target. It sends a JSON object on each line, and gets one byte for each order.

use crate::diagnosis::Owners;
use crate::error::{Context, Result};
use crate::model::{Frame, Possible, Truth};
use crate::os;
use crate::recording::Motion;
use serde::Deserialize;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

const MAX_MESSAGE: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Attach,
    AttachStopped,
    AttachAndKill,
    KeepAttached,
    StopAndContinue,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Message {
    Step {
        number: usize,
    },
    Unmet {
        reason: String,
    },
    Skip {
        reason: String,
    },
    /// The handlers of the fatal signals have changed hands.
    Handlers {
        owners: Owners,
    },
    /// This many more processes will connect, and park.
    Workers {
        count: usize,
    },
    /// The next to connect is the target from now on.
    Relaunch,
    /// A user's script has begun, and has these functions.
    Running {
        functions: Vec<Possible>,
    },
    /// The answer to `Order::FindFunctions`.
    Nonexistent {
        frames: Vec<Frame>,
    },
    Checkpoint {
        mode: Mode,
        r#final: bool,
        truth: Truth,
    },
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Order {
    Continue = b'c',
    /// Report again.
    Ping = b'p',
    /// Tell Yama to admit our subjects, and report again.
    Admit = b'y',
    /// Look up the functions in `functions.json`, and report again.
    FindFunctions = b'f',
}

pub struct Peer {
    pub pid: u32,
    /// As of its last report.
    pub truth: Truth,
    /// What watching it at this checkpoint has shown.
    pub motion: Motion,
    /// Whoever traced it before any subject did.
    pub own_tracer: Option<u32>,
    pub admitted: bool,
    stream: BufReader<UnixStream>,
    received: Vec<u8>,
    /// How much of `received` is known to hold no line break.
    searched: usize,
}

impl Peer {
    pub fn new(stream: UnixStream) -> Result<Self> {
        let pid = os::peer(&stream).doing("identify the target")?;
        Ok(Self {
            pid,
            truth: Truth::default(),
            motion: Motion::default(),
            own_tracer: None,
            admitted: false,
            stream: BufReader::with_capacity(64 << 10, stream),
            received: Vec::new(),
            searched: 0,
        })
    }

    pub fn source(&self) -> BorrowedFd<'_> {
        self.stream.get_ref().as_fd()
    }

    /// That the process has gone is for the next read to find.
    pub fn order(&mut self, order: Order) {
        let _ = self.stream.get_mut().write_all(&[order as u8]);
    }

    /// Takes in what is waiting. Returns whether the line is still open.
    pub fn receive(&mut self) -> bool {
        let read = self.stream.fill_buf().map_or(0, |bytes| {
            self.received.extend(bytes);
            bytes.len()
        });
        self.stream.consume(read);
        read > 0
    }

    /// The next message, if a whole one has come.
    pub fn take(&mut self) -> std::result::Result<Option<Message>, String> {
        let Some(end) = self.received[self.searched..].iter().position(|&byte| byte == b'\n') else {
            self.searched = self.received.len();
            return if self.searched > MAX_MESSAGE { Err("it is longer than 256 MiB".into()) } else { Ok(None) };
        };
        let line: Vec<_> = self.received.drain(..=std::mem::take(&mut self.searched) + end).collect();
        serde_json::from_slice(&line).map_err(|error| error.to_string())
    }
}
