// A DSH plugin that resumes a stored session, reads its projections, and lets it go again without running a turn.
import { createServer } from 'node:net'
import { createInterface } from 'node:readline'

export const name = 'resume-oracle'
export const inject = ['agents', 'sessionProjections']

const agentOptions = { provider: 'deepseek-official', model: 'deepseek-flash', maxTokens: 8192 }

export async function apply(ctx, { socket }) {
  // The Web profile does not boot here, so its two projections of the log are taken from their packages.
  const inside = (name, file) => import(new URL(`types/${file}.js`, import.meta.resolve(`@deepseek-ai/${name}`)))
  ;(await inside('dsh-api-session-controller', 'model-selection-projection')).installModelSelectionProjection(ctx)
  ctx.sessionProjections.register((await inside('dsh-agent-preset-registry', 'session')).agentPresetProjectionDefinition)

  async function refusal(id) {
    const handle = await ctx.agents.resume({ resumeSessionId: id, agentOptions })
    try {
      const { session } = handle.agent
      ctx.sessionProjections.snapshot(session)
      return ctx.sessionProjections.stateOf(session, 'goal').failure ?? null
    } finally {
      await handle.dispose()
    }
  }
  const server = createServer((client) => {
    createInterface({ input: client }).on('line', async (line) => {
      const answer = await refusal(JSON.parse(line)).catch((error) => `${error.message} ${error.cause?.message ?? ''}`)
      client.write(JSON.stringify(answer) + '\n')
    })
  }).listen(socket)
  ctx.effect(() => () => server.close())
}
