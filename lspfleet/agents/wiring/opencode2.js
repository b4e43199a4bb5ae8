// The plugin as OpenCode 2 calls it.
async function setup({ location, session, tool, mcp, event }) {
  if (!isFirstCopy()) return;
  const sessions = new Map();

  async function meet(id) {
    if (!sessions.has(id)) {
      const found = await session.get({ sessionID: id }).catch(() => undefined);
      const parent = found?.parentID && (await meet(found.parentID));
      const names = parent ? { session_id: parent.names.session_id, agent_id: id } : { session_id: id };
      if (!sessions.has(id)) sessions.set(id, { names, untold: [] });
    }
    return sessions.get(id);
  }

  const send = (state, name, fields) =>
    ask({ hook_event_name: name, cwd: location.directory, ...state.names, ...fields });
  const callOf = (call) => ({ tool_name: call.tool, tool_input: call.input, tool_use_id: call.id });

  async function newsAt(state, name, fields) {
    const earlier = state.untold.splice(0);
    return [...earlier, await send(state, name, fields)].filter(Boolean).join("\n");
  }

  async function end(id) {
    const state = sessions.get(id);
    sessions.delete(id);
    if (state && !state.names.agent_id) await send(state, "SessionEnd");
  }

  await mcp.transform((servers) => {
    if (!servers.get("lspfleet")) servers.set("lspfleet", { type: "local", command: MCP, codemode: false });
  });

  await session.hook("prompt", async ({ sessionID, prompt }) => {
    const state = await meet(sessionID);
    state.wasBlocked = false;
    const news = await newsAt(state, "UserPromptSubmit");
    if (news) prompt.text += `\n\n${news}`;
  });

  await tool.hook("execute.before", async (call) => {
    const state = await meet(call.sessionID);
    state.untold.push(await send(state, "PreToolUse", callOf(call)));
  });

  await tool.hook("execute.after", async (call) => {
    const state = await meet(call.sessionID);
    const hasFailed = call.status === "error";
    const news = await newsAt(state, hasFailed ? "PostToolUseFailure" : "PostToolUse", callOf(call));
    if (!news) return;
    // Without content the model is shown the output, which we must not displace.
    const content = call.result?.content;
    if (!content) return void state.untold.push(news);
    const parts = typeof content === "string" ? [{ type: "text", text: content }] : content;
    call.result = { ...call.result, content: [...parts, { type: "text", text: news }] };
  });

  // A message that is added here keeps the run going.
  await session.hook("experimental.idle", async ({ sessionID }) => {
    const state = await meet(sessionID);
    const name = state.names.agent_id ? "SubagentStop" : "Stop";
    const text = await send(state, name, { stop_hook_active: Boolean(state.wasBlocked) });
    state.wasBlocked = Boolean(text);
    if (text) await session.synthetic({ sessionID, text });
  });

  const listening = new AbortController();
  async function followEndings() {
    for await (const { type, data } of event.subscribe({ signal: listening.signal })) {
      const state = sessions.get(data?.sessionID);
      const isCutShort = type === "session.execution.interrupted" || type === "session.execution.failed";
      if (state && isCutShort) await send(state, "StopFailure");
      if (state && type === "session.deleted") await end(data.sessionID);
    }
  }
  followEndings().catch(() => {});

  return async () => {
    listening.abort();
    await Promise.all([...sessions.keys()].map(end));
  };
}

export default { id: "lspfleet", server, setup };
