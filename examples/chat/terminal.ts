import { createInterface } from 'node:readline'

const terminal = createInterface({ input: process.stdin, output: process.stdout })
// An iterator keeps the lines that arrive while the model is working, as piped input does.
const lines = terminal[Symbol.asyncIterator]()

/** Control characters in a model's text could redraw the screen, an approval prompt included. */
export function print(text: string): void {
  process.stdout.write(text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, ''))
}

/** The next line, or nothing once the input has ended. */
export async function ask(prompt: string): Promise<string | undefined> {
  terminal.setPrompt(prompt)
  print(prompt)
  const { value } = await lines.next()
  if (!process.stdin.isTTY) print(`${value ?? ''}\n`)
  return value?.trim()
}

export const closeTerminal = (): void => terminal.close()
