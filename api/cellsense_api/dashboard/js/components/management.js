// Renaming and deletion of runs and models, and the trash.

import { encodePath, sendJson } from "../api.js";
import { formatDateTime } from "../format.js";
import { useAction, useResourceList, useState } from "../hooks.js";
import { Dialog, TextField } from "./forms.js";
import { Button, Card, ErrorNotice, html } from "./ui.js";

/** Buttons for the run or model `name` at `apiPath`. With `compact`, they show only their icons. */
export function ManagementButtons({ name, apiPath, compact, onRenamed, onTrashed }) {
  const [dialogName, setDialogName] = useState(null);
  const [newName, setNewName] = useState(name);
  const closeDialog = () => setDialogName(null);
  const renameItem = async () =>
    onRenamed((await sendJson("PUT", `${apiPath}/name`, { name: newName })).name);
  const trashItem = async () => onTrashed(await sendJson("POST", `${apiPath}/trash`));
  return html`
    <${Button} quiet=${compact} icon="pencil" label="Rename ${name}" onClick=${() => setDialogName("rename")}>
      ${!compact && "Rename"}
    <//>
    <${Button} quiet=${compact} icon="trash" label="Delete ${name}" onClick=${() => setDialogName("trash")}>
      ${!compact && "Delete"}
    <//>
    ${
      dialogName === "rename" &&
      html`
        <${Dialog}
          title="Rename ${name}"
          confirmLabel="Rename"
          onClose=${closeDialog}
          onConfirm=${renameItem}
        >
          <${TextField} label="Name" maxlength="80" value=${newName} onChange=${setNewName} />
        <//>
      `
    }
    ${
      dialogName === "trash" &&
      html`
        <${Dialog}
          danger
          title="Delete ${name}?"
          confirmLabel="Move to the trash"
          onClose=${closeDialog}
          onConfirm=${trashItem}
        >
          <p>It stays in the trash, where you can restore it, until you delete it there.</p>
        <//>
      `
    }
  `;
}

/** The deleted entries of one `kind`, reloaded when `version` changes. */
export function TrashCard({ kind, version, onChanged }) {
  const entries = useResourceList("/trash", version).data?.filter((entry) => entry.kind === kind) ?? [];
  const [pendingEntry, setPendingEntry] = useState(null);
  const { runAction, error } = useAction();
  const restoreEntry = ({ id }) =>
    runAction(() => sendJson("POST", encodePath`/trash/${id}/restore`).then(onChanged));
  const deleteEntry = ({ id }) => sendJson("DELETE", encodePath`/trash/${id}`).then(onChanged);
  return html`
    ${
      entries.length > 0 &&
      html`
        <${Card} title="Trash">
          <ul class="list">
            ${entries.map(
              (entry) => html`
                <li key=${entry.id} class="row">
                  <div class="spacer">
                    <b>${entry.original_path}</b>
                    <small>Deleted ${formatDateTime(entry.deleted)}</small>
                  </div>
                  <${Button} icon="undo-2" label="Restore ${entry.name}" onClick=${() => restoreEntry(entry)}>
                    Restore
                  <//>
                  <${Button}
                    quiet
                    icon="trash"
                    label="Delete ${entry.name} for good"
                    onClick=${() => setPendingEntry(entry)}
                  />
                </li>
              `,
            )}
          </ul>
          <${ErrorNotice} error=${error} />
        <//>
      `
    }
    ${
      pendingEntry &&
      html`
        <${Dialog}
          danger
          title="Delete ${pendingEntry.name} for good?"
          confirmLabel="Delete for good"
          onClose=${() => setPendingEntry(null)}
          onConfirm=${() => deleteEntry(pendingEntry)}
        >
          <p>
            ${kind === "run" ? "Its frames and results are" : "It is"} erased from the disk. This cannot be
            undone.
          </p>
        <//>
      `
    }
  `;
}
