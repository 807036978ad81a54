// npm runs this in the middle of its own install, so it must not start another.
import { buildLibrary } from './project.mjs'

buildLibrary()
