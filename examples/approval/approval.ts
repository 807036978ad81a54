import { activity, TimeoutError, workflow } from 'odradek'

export interface Expense {
  item: string
  cents: number
}

export interface Verdict {
  approved: boolean
}

/** Where requests go, each with the token that answers it. In earnest: a ticket, or a link in an email. */
export interface Desk {
  submit(request: Expense & { token: string }): void | Promise<void>
}

/** A contract: the workflow needs only this, and whoever has a desk provides the code. */
export const askApproval = activity<Expense, Verdict>({ name: 'askApproval', timeouts: { scheduleToClose: '3d' } })

export const askApprovalAt = (desk: Desk) =>
  activity({
    name: askApproval.name,
    async run(ctx, expense: Expense) {
      await desk.submit({ ...expense, token: ctx.token })
      // The slot is free from here on, and no process has to stay up for the answer.
      return ctx.completeLater<Verdict>()
    },
  })

export const claimExpense = workflow({
  name: 'claimExpense',
  async run(ctx, expense: Expense) {
    try {
      const { approved } = await ctx.call(askApproval, expense)
      return approved ? 'approved' : 'refused'
    } catch (error) {
      if (error instanceof TimeoutError) return 'unanswered'
      throw error
    }
  },
})
