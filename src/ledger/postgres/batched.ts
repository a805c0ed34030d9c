/** Small enough that this process prepares one batch while the server works on another. */
const MAX_BATCH = 16

/** Lets the requests that arrive in one tick share a call of `send`, which answers them in order. */
export function batched<Request, Answer>(
  send: (requests: Request[]) => Promise<Answer[]>,
  isFaultOfOne: (error: unknown) => boolean,
): (request: Request) => Promise<Answer> {
  let gathering: { requests: Request[]; answers: Promise<Answer[]> } | undefined

  return async (request) => {
    if (!gathering || gathering.requests.length === MAX_BATCH) {
      const requests: Request[] = []
      const answers = new Promise((resolve) => process.nextTick(resolve)).then(() => {
        if (gathering?.requests === requests) gathering = undefined
        return send(requests)
      })
      gathering = { requests, answers }
    }
    const { requests, answers } = gathering
    const place = requests.push(request) - 1
    try {
      return (await answers)[place] as Answer
    } catch (error) {
      if (requests.length === 1 || !isFaultOfOne(error)) throw error
      return (await send([request]))[0] as Answer
    }
  }
}
