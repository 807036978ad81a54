import { buildLibrary, handOverTo, installDependencies, returnToUsersFolder, runTool } from './project.mjs'

installDependencies()
buildLibrary()
runTool('tsc', '--project', 'examples')
returnToUsersFolder()
await handOverTo('examples/dist/orders/main.js')
