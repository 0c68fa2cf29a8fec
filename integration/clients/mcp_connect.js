// Connects one of MCP's official clients. `server` is a URL and a token, or a command.

const LIBRARIES = {
  2025: async () => ({
    ...(await import("@modelcontextprotocol/sdk/client/index.js")),
    ...(await import("@modelcontextprotocol/sdk/client/stdio.js")),
    ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
    options: {},
    call: (client, request, options) => client.callTool(request, undefined, options),
  }),
  2026: async () => ({
    ...(await import("@modelcontextprotocol/client")),
    ...(await import("@modelcontextprotocol/client/stdio")),
    options: { versionNegotiation: { mode: { pin: "2026-07-28" } } },
    call: (client, request, options) => client.callTool(request, options),
  }),
};

// The clients pass on only a few variables unless told, and these say where reports go.
const SANITIZER_OPTIONS = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => name.endsWith("SAN_OPTIONS")),
);

export async function loadClient(era) {
  const library = await LIBRARIES[era]();
  return async function connect([first, ...rest]) {
    const transport = first.startsWith("http://")
      ? new library.StreamableHTTPClientTransport(new URL(first), {
          requestInit: { headers: { Authorization: `Bearer ${rest[0]}` } },
        })
      : new library.StdioClientTransport({ command: first, args: rest, env: SANITIZER_OPTIONS });
    const client = new library.Client({ name: "pgtether-tests", version: "1" }, library.options);
    await client.connect(transport);
    const call = (name, args, options) => library.call(client, { name, arguments: args }, options);
    return { client, transport, call };
  };
}
