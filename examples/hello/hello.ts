import { activity, workflow } from 'odradek'

export const compose = activity({
  name: 'compose',
  run: (_ctx, name: string) => `Hello, ${name}!`,
})

export const greet = workflow({
  name: 'greet',
  async run(ctx, name: string) {
    // A durable timer: the run goes on from here even if this process does not.
    await ctx.sleep(100)
    return ctx.call(compose, name)
  },
})
