import { buildLibrary, handOverTo, installDependencies } from './project.mjs'

installDependencies()
buildLibrary()
await handOverTo('node_modules/vitest/vitest.mjs', 'run')
