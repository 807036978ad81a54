// oxlint's own rules can forbid `Date.now`, but cannot tell `new Date()` from `new Date(atMs)`.

/** @typedef {{ callee: { name?: string }, arguments: unknown[] }} Call */

const noCurrentDate = {
  /** @param {{ report(problem: { node: Call, message: string }): void }} context */
  create: (context) => ({
    /** @param {Call} node */
    NewExpression(node) {
      if (node.callee.name !== 'Date' || node.arguments.length > 0) return
      context.report({ node, message: '`new Date()` reads the clock. Take the time as an input.' })
    },
  }),
}

export default { meta: { name: 'odradek' }, rules: { 'no-current-date': noCurrentDate } }
