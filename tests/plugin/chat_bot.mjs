// Stands in for a chat plugin: it opens a session once, keeps the Agent object, and gives it a tool of its own.
// Each line on the socket is a message, and is acknowledged.
import { randomUUID } from 'node:crypto'
import { createServer } from 'node:net'
import { createInterface } from 'node:readline'

export const name = 'chat-bot'
export const inject = ['agents', 'tools']

const agentOptions = { provider: 'deepseek-official', model: 'deepseek-flash', maxTokens: 8192 }
const react = {
  name: 'react',
  description: 'React to a message.',
  parameters: { type: 'object', properties: {} },
  output: { schema: { type: 'string' }, render: (_, text) => [{ type: 'text', text }] },
  execute: async () => 'done',
}

export function apply(ctx, { socket, session }) {
  let opened
  let refusals = 0
  const setup = (ctx) => {
    if (refusals-- > 0) throw new Error('refused')
    ctx.tools.register(react)
  }
  const open = () => ctx.agents.create({ sessionId: session, agentOptions, setup, meta: { cwd: process.cwd() } })
  const server = createServer((connection) => {
    createInterface({ input: connection }).on('line', async (text) => {
      const agent = await (opened ??= open().then((handle) => handle.agent))
      agent.followup({ id: randomUUID(), role: 'user', content: [{ type: 'text', text }], source: { kind: 'user' } })
      if (text === 'refuse twice') refusals = 2
      if (text === 'wait for the answer') await agent.whenIdle()
      connection.write('\n')
    })
  }).listen(socket)
  ctx.effect(() => () => server.close())
}
