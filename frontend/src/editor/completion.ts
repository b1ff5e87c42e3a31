// Keeps JupyterLab's guesses out of the kernel's completions.
//
// JupyterLab adds the cell's own tokens to them. They are seldom valid at the cursor, and they start somewhere else than
// the kernel's matches do, so that `%tid.` could become `%tid..entry`. It has no setting for one language.

import { Text } from "@codemirror/state";
import {
  CONTEXT_PROVIDER_ID,
  type CompletionProviderManager,
  type ICompletionProviderManager,
} from "@jupyterlab/completer";
import { findMagic } from "./cells";

export function leaveCompletionToKernel(manager: ICompletionProviderManager): void {
  const tokens = (manager as Partial<CompletionProviderManager>).getProviders?.().get(CONTEXT_PROVIDER_ID);
  if (!tokens) return;
  const fetch = tokens.fetch.bind(tokens);
  tokens.fetch = async (request, context, trigger) => {
    const isOurs = context.session?.kernel && findMagic(Text.of(request.text.split("\n")));
    return isOurs ? { start: request.offset, end: request.offset, items: [] } : fetch(request, context, trigger);
  };
}
