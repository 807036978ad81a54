// A stand-in for a payment provider. It lives in the main process, so it outlives the workers that call it.

export interface Charge {
  id: string
  amount: number
  key: string
}

export class Bank {
  /** By idempotency key. */
  readonly payments = new Map<string, Charge & { receipt: string }>()

  charge(request: Charge): string {
    const payment = this.payments.get(request.key) ?? { ...request, receipt: `receipt ${this.payments.size + 1}` }
    this.payments.set(request.key, payment)
    return payment.receipt
  }
}

let answers: Map<string, (receipt: string) => void> | undefined

/** A worker's side of the call. */
export function chargeAtBank(charge: Charge): Promise<string> {
  if (!answers) {
    answers = new Map()
    process.on('message', ({ key, receipt }: { key: string; receipt: string }) => answers!.get(key)?.(receipt))
  }
  process.send!({ charge })
  return new Promise((resolve) => answers!.set(charge.key, resolve))
}
