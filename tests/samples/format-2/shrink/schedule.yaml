# Round 1 of two-faults (simulated), seed 2: fail (check settled).
# Its rollback was planned at 50%, requested at 51.5%, peak 87.9%.
# Each fault starts in its turn, `after` the share that is updated has got to `at`.
rollback: {at: 50%}
faults:
  - {name: reboot, mode: graceful, node: master-1, during: upgrade, at: 0%, after: 32s}
  - {name: reboot, mode: force, node: master-0, during: upgrade, at: 3%, after: 5m 14s}
  - {name: reboot, mode: force, node: master-2, during: upgrade, at: 3%, after: 12m 40s}
  - {name: reboot, mode: graceful, node: master-1, during: upgrade, at: 6%, after: 7m 13s}
  - {name: reboot, mode: force, node: master-0, during: upgrade, at: 9%, after: 3m 45s}
  - {name: reboot, mode: graceful, node: master-2, during: upgrade, at: 27%, after: 8s}
  - {name: reboot, mode: force, node: master-1, during: rollback, at: 51%, after: 2m 21s}
  - {name: reboot, mode: graceful, node: master-0, during: rollback, at: 51%, after: 9m 4s}
  - {name: reboot, mode: graceful, node: master-2, during: rollback, at: 51%, after: 13m 43s}
  - {name: reboot, mode: force, node: master-1, during: rollback, at: 51%, after: 22m 2s}
