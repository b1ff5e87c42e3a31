// The extension for JupyterLab 4 and Notebook 7: it registers the two languages, and connects editors to their marks.

import { LanguageSupport } from "@codemirror/language";
import type { Text } from "@codemirror/state";
import type { JupyterFrontEnd, JupyterFrontEndPlugin } from "@jupyterlab/application";
import type { ICellModel } from "@jupyterlab/cells";
import { EditorExtensionRegistry, IEditorExtensionRegistry, IEditorLanguageRegistry } from "@jupyterlab/codemirror";
import { ICompletionProviderManager } from "@jupyterlab/completer";
import { IEditorTracker } from "@jupyterlab/fileeditor";
import { INotebookTracker } from "@jupyterlab/notebook";
import { findMagic, followMagic, LANGUAGES } from "./cells";
import { leaveCompletionToKernel } from "./completion";
import { contrast } from "./contrast";
import { type Mark, showMarks } from "./marks";
import { besideNotebook, MarkStore } from "./store";

function activate(
  app: JupyterFrontEnd,
  extensions: IEditorExtensionRegistry,
  languages: IEditorLanguageRegistry,
  notebooks: INotebookTracker | null,
  files: IEditorTracker | null,
  completers: ICompletionProviderManager | null,
): void {
  const store = new MarkStore(app.serviceManager);
  const subscribe = store.subscribe.bind(store);

  /** A copy of a notebook has the same cell ids, so only its own kernel's marks count. */
  function marksOfCell(cell: ICellModel, doc: Text): Mark[] {
    const panel = notebooks?.find(({ model }) => model?.sharedModel === cell.sharedModel.notebook);
    const marks = store.byKernel[panel?.sessionContext.session?.kernel?.id ?? ""] ?? [];
    const written = findMagic(doc)?.path;
    const path = panel && written && besideNotebook(panel.context.path, written);
    return marks.filter((mark) => (path ? mark.path === path : mark.cell === cell.id));
  }

  function marksOfFile(model: unknown): Mark[] {
    const path = files?.find(({ content }) => content.model === model)?.context.path;
    return Object.values(store.byKernel).flatMap((marks) => marks.filter((mark) => path && mark.path === path));
  }

  extensions.addExtension({
    name: "gpulab",
    factory({ model, inline }) {
      const { createImmutableExtension } = EditorExtensionRegistry;
      if (!inline) return createImmutableExtension(showMarks({ read: () => marksOfFile(model), subscribe }));
      const cell = model as ICellModel;
      if (cell.type !== "code") return null;
      const marks = showMarks({ read: (doc) => marksOfCell(cell, doc), subscribe });
      return createImmutableExtension(followMagic(cell.sharedModel.getSource(), marks));
    },
  });
  notebooks?.widgetAdded.connect((_, panel) => store.listenTo(panel));
  files?.widgetAdded.connect((_, file) => void file.context.ready.then(() => store.announce()));
  if (completers) void app.started.then(() => leaveCompletionToKernel(completers)); // Its providers are there by then.

  for (const { language, name, mime, extensions } of LANGUAGES) {
    // Another extension may have one of this name, and JupyterLab refuses a second.
    if (languages.findByName(name) || languages.findByMIME(mime)) continue;
    languages.addLanguage({
      name,
      alias: [language.name],
      mime,
      extensions,
      support: new LanguageSupport(language, contrast),
    });
  }
}

export default {
  id: "gpulab:editor",
  description: "Colours, indentation, comments and error marks for PTX and CUDA C++",
  autoStart: true,
  requires: [IEditorExtensionRegistry, IEditorLanguageRegistry],
  optional: [INotebookTracker, IEditorTracker, ICompletionProviderManager],
  activate,
} satisfies JupyterFrontEndPlugin<void>;
