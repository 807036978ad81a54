import { buildLibrary, installDependencies } from './project.mjs'

installDependencies()
buildLibrary()
