//! Calls to a script with Arm's entry points, such as `arm_vsi0.py`.

use crate::bus::Context;
use crate::host::{Message, ScriptId};

/// Calls the script's `init` first unless it `has_started`. If a call fails, the run stops and there is no answer.
pub fn call(script: ScriptId, has_started: &mut bool, call: Message, cx: &mut Context) -> Option<Message> {
    let now = cx.now;
    if !std::mem::replace(has_started, true) {
        cx.ask_host(|host| host.call_script(script, Message::new("init", &[]), now))?;
    }
    cx.ask_host(|host| host.call_script(script, call, now))
}
