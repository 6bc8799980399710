plan: {restoreVM: true}
