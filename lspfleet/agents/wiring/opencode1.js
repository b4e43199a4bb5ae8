// The plugin as OpenCode 1 calls it.
const server = async ({ client, directory }) => {
  if (!isFirstCopy()) return {};
  const sessions = new Map();
  // The calls that have begun. opencode has no hook for the end of one that fails.
  const calls = new Map();

  async function meet(id) {
    if (!sessions.has(id)) {
      const found = await client.session.get({ path: { id } }).catch(() => undefined);
      const parent = found?.data?.parentID && (await meet(found.data.parentID));
      const names = parent ? { session_id: parent.names.session_id, agent_id: id } : { session_id: id };
      if (!sessions.has(id)) sessions.set(id, { names, untold: [] });
    }
    return sessions.get(id);
  }

  const eventOf = (session, name, fields) => ({
    hook_event_name: name,
    cwd: directory,
    ...session.names,
    ...fields,
  });

  async function newsAt(session, name, fields) {
    const earlier = await Promise.all(session.untold.splice(0));
    return [...earlier, await ask(eventOf(session, name, fields))].filter(Boolean).join("\n");
  }

  function endCall(id) {
    const call = calls.get(id);
    calls.delete(id);
    return call;
  }

  async function stop(id, session) {
    const isSubagent = "agent_id" in session.names;
    const event = eventOf(session, isSubagent ? "SubagentStop" : "Stop", { stop_hook_active: session.wasBlocked });
    session.isRunning = session.wasBlocked = false;
    // opencode does not wait for an event's handler, and these two runs cannot be taken up again once idle.
    const text = isSubagent || process.argv.includes("run") ? askAndHold(event) : await ask(event);
    if (!text || session.isRunning) return;
    session.block = text;
    await client.session.promptAsync({ path: { id }, body: { ...session.voice, parts: [{ type: "text", text }] } });
  }

  async function end(id) {
    const session = sessions.get(id);
    sessions.delete(id);
    if (session && !session.names.agent_id) await ask(eventOf(session, "SessionEnd"));
  }

  return {
    async config(config) {
      (config.mcp ??= {}).lspfleet ??= { type: "local", command: MCP };
    },

    async "chat.message"({ sessionID, variant }, { message, parts }) {
      const session = await meet(sessionID);
      session.isRunning = true;
      session.voice = { agent: message.agent, model: message.model, variant };
      session.wasBlocked = Boolean(session.block) && parts.some((part) => part.text === session.block);
      session.block = undefined;
      // Waiting here would let the run end before our block has joined it.
      if (session.wasBlocked) return;
      const news = await newsAt(session, "UserPromptSubmit");
      const last = parts.findLast((part) => part.type === "text");
      if (news && last) last.text += `\n\n${news}`;
      else session.untold.push(news);
    },

    async "tool.execute.before"({ tool, sessionID, callID }, { args }) {
      const session = await meet(sessionID);
      calls.set(callID, { tool_name: tool, tool_input: args, tool_use_id: callID });
      session.untold.push(await ask(eventOf(session, "PreToolUse", calls.get(callID))));
    },

    async "tool.execute.after"({ sessionID, callID }, result) {
      const news = await newsAt(await meet(sessionID), "PostToolUse", endCall(callID));
      if (!news || !result) return;
      // The result of an MCP tool is still in that protocol's form.
      if (Array.isArray(result.content)) result.content.push({ type: "text", text: news });
      else result.output += `\n\n${news}`;
    },

    async event({ event: { type, properties } }) {
      const part = properties?.part;
      const id = part?.sessionID ?? properties?.sessionID ?? properties?.info?.id;
      const session = sessions.get(id);
      if (!session) return;
      if (part?.type === "tool" && part.state.status === "error" && calls.has(part.callID)) {
        session.untold.push(ask(eventOf(session, "PostToolUseFailure", endCall(part.callID))));
      }
      if (part?.type === "step-start") session.hasCalledTools = false;
      if (part?.type === "tool") session.hasCalledTools = true;
      if (type === "message.updated" && properties.info.role === "assistant") {
        session.isCompacting = properties.info.summary === true;
      }
      // Some providers say "stop" after calls of tools too, and opencode then goes on.
      const isLastReply = part?.type === "step-finish" && part.reason === "stop" && !session.hasCalledTools;
      if (isLastReply && session.isRunning && !session.isCompacting) {
        await stop(id, session).catch(() => {});
      } else if (type === "session.idle" && session.isRunning && !session.wasBlocked) {
        session.isRunning = false;
        await ask(eventOf(session, "StopFailure"));
      } else if (type === "session.deleted") {
        await end(id);
      }
    },

    async dispose() {
      await Promise.all([...sessions.keys()].map(end));
    },
  };
};
