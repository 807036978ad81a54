// The keys of the history topic. Each holds its writer's claim offset, so that a deposed owner, which writes under an
// older one, can never have compaction remove a live record.

/** Never removed: readers need every boundary between owners. */
export const claimKey = (unique: string): string => `claim/${unique}`

/** `serial` is unique under a claim. */
export const chunkKey = (claim: number, serial: number, id: string): string => `chunk/${claim}/${serial}/${id}`

/** A cell alternates between two slots. A deposed owner lands one write at most, and that replaces the older value. */
export const cellKey = (claim: number, serial: number, slot: number, name: string): string =>
  `cell/${claim}/${serial}.${slot}/${name}`

export type ParsedKey = { kind: 'claim' } | { kind: 'chunk' | 'cell'; claim: number; name: string }

export function parseKey(key: string): ParsedKey | undefined {
  if (key.startsWith('claim/')) return { kind: 'claim' }
  const parts = /^(chunk|cell)\/(\d+)\/[\d.]+\/(.+)$/s.exec(key)
  return parts ? { kind: parts[1] as 'chunk' | 'cell', claim: Number(parts[2]), name: parts[3]! } : undefined
}
