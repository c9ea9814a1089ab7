hints: [torchsnapshot]
aliases:
  torchsnapshot.snapshot: torchsnapshot
names:
  torchsnapshot.Snapshot: {effect: new}
  torchsnapshot.Snapshot.take async_take: {effect: collective, op: save, keeps: true, args: {group: "2:pg"}}
