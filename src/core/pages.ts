/** The most that Odradek puts in one batch, but for a single larger item. Kafka's default limit is 1,048,588. */
export const BATCH_BYTES = 900_000

/** Splits `items`, in order, into lists of at most `bytesMax`. A larger item gets a list of its own. */
export function* pagesOf<Item>(items: Iterable<Item>, sizeOf: (item: Item) => number, bytesMax = BATCH_BYTES) {
  let page: Item[] = []
  let bytes = 0
  for (const item of items) {
    const size = sizeOf(item)
    if (bytes + size > bytesMax && page.length > 0) {
      yield page
      page = []
      bytes = 0
    }
    page.push(item)
    bytes += size
  }
  if (page.length > 0) yield page
}
