// Keeps each kernel's marks for as long as that kernel lives.
//
// They are in the browser's storage, and not in the notebook's file. So they outlast a reload of the page, and reach a
// file in another tab, which is where Notebook 7 opens one.

import type { NotebookPanel } from "@jupyterlab/notebook";
import type { KernelMessage, ServiceManager } from "@jupyterlab/services";
import type { Mark } from "./marks";

const MIME_TYPE = "application/vnd.gpulab.marks+json";

/** From the server's root, as JupyterLab names a file. */
export function besideNotebook(notebook: string, path: string): string {
  const parts = notebook.split("/").slice(0, -1);
  for (const part of path.split("/")) {
    if (part === ".." && parts.length && parts.at(-1) !== "..") parts.pop();
    else if (part !== ".") parts.push(part);
  }
  return parts.join("/");
}

export class MarkStore {
  private readonly key: string;
  private readonly listeners = new Set<() => void>();

  constructor({ kernels, serverSettings }: ServiceManager.IManager) {
    this.key = `gpulab-marks:${serverSettings.baseUrl}`;
    window.addEventListener("storage", ({ key }) => key === this.key && this.announce());
    const dropEnded = () => {
      const running = new Set([...kernels.running()].map(({ id }) => id));
      for (const id of Object.keys(this.byKernel)) if (!running.has(id)) this.set(id, []);
    };
    void kernels.ready.then(() => {
      dropEnded();
      kernels.runningChanged.connect(dropEnded);
    });
  }

  get byKernel(): Record<string, Mark[]> {
    return JSON.parse(localStorage.getItem(this.key) ?? "{}");
  }

  subscribe(changed: () => void): () => void {
    this.listeners.add(changed);
    return () => this.listeners.delete(changed);
  }

  announce(): void {
    for (const changed of this.listeners) changed();
  }

  listenTo({ context, sessionContext }: NotebookPanel): void {
    const replace = (marks: Mark[]) => {
      const id = sessionContext.session?.kernel?.id;
      if (id) this.set(id, marks);
    };
    sessionContext.iopubMessage.connect((_, message) => {
      if (message.header.msg_type !== "update_display_data") return;
      const { data } = (message as KernelMessage.IUpdateDisplayDataMsg).content;
      const sent = data[MIME_TYPE] as { marks: Mark[] } | undefined;
      if (sent) replace(sent.marks.map((it) => ({ ...it, path: it.path && besideNotebook(context.path, it.path) })));
    });
    sessionContext.statusChanged.connect((_, status) => status.endsWith("restarting") && replace([]));
    sessionContext.kernelChanged.connect(() => this.announce());
  }

  private set(kernel: string, marks: Mark[]): void {
    localStorage.setItem(this.key, JSON.stringify({ ...this.byKernel, [kernel]: marks.length ? marks : undefined }));
    this.announce();
  }
}
