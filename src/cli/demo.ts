import type { Command } from 'commander'

export function addDemoCommand(program: Command): void {
  program
    .command('demo')
    .description('watch a scripted model meet a refund tool; needs no key')
    .action(async () => {
      const { runDemo } = await import('./demo/run.js')
      if (!(await runDemo())) process.exitCode = 1
    })
}
