/** The code that MCP's transports give to a request that they turn away. */
const TURNED_AWAY = -32000

export const httpError = (
  status: number,
  message: string,
  code = TURNED_AWAY,
  headers?: Record<string, string>,
): Response => Response.json({ jsonrpc: '2.0', id: null, error: { code, message } }, { status, headers })
